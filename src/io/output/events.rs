//! Writing the events of a recording as a table.

use std::io::Write;

use super::{Output, atomic};
use crate::convolutional::Event;
use crate::dynamic::array::data::validate_sample_rate;
use crate::io::{Format, with_path_context};
use crate::{FileError, Result};

impl Output {
    /// Writes one row for each of `events`, as the iterator yields them. The columns are `signal`,
    /// `filter`, `position` and `amplitude`, and then `time`, in seconds from the first sample, if
    /// there is a `sample_rate`. Numbers have no exponent.
    ///
    /// ```
    /// use tubal::{io::Output, prelude::*};
    ///
    /// # let directory = tempfile::tempdir().unwrap();
    /// let model = TcscModel::new(Tensor::from_vec([1, 1, 3], vec![0.0, 1.0, 0.0])?)?;
    /// let codes = SparseTensor::from_entries([1, 1, 50], [([0, 0, 24], 0.5)])?;
    /// let path = directory.path().join("events.csv");
    /// Output::table(&path)?.write_events(model.events(&codes.into())?, Some(100.0))?;
    /// let expected = "signal,filter,position,amplitude,time\n0,0,25,0.5,0.25\n";
    /// assert_eq!(std::fs::read_to_string(path).unwrap(), expected);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `sample_rate` is not positive and finite, the format is not [`Format::Csv`], or the write
    /// fails.
    pub fn write_events(
        &self,
        events: impl IntoIterator<Item = Event<f64>>,
        sample_rate: Option<f64>,
    ) -> Result<()> {
        let sample_rate = sample_rate.map(validate_sample_rate).transpose()?;
        let delimiter = if self.is_tab_separated() { "\t" } else { "," };
        with_path_context(&self.path, || match self.format {
            Format::Csv => atomic::write_file(&self.target, |file| {
                Ok(write_rows(file, &mut events.into_iter(), sample_rate, delimiter)?)
            }),
            _ => Err(FileError::invalid_output("events need a .csv or .tsv file")),
        })
    }

    pub(super) fn is_tab_separated(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("tsv"))
    }
}

fn write_rows(
    target: &mut dyn Write,
    events: &mut dyn Iterator<Item = Event<f64>>,
    sample_rate: Option<f64>,
    delimiter: &str,
) -> std::io::Result<()> {
    let names = ["signal", "filter", "position", "amplitude", "time"];
    writeln!(target, "{}", names[..4 + usize::from(sample_rate.is_some())].join(delimiter))?;
    for Event { signal, filter, position, amplitude, .. } in events {
        write!(target, "{signal}{delimiter}{filter}{delimiter}{position}{delimiter}")?;
        write!(target, "{amplitude}")?;
        match sample_rate {
            Some(rate) => writeln!(target, "{delimiter}{}", position as f64 / rate)?,
            None => writeln!(target)?,
        }
    }
    Ok(())
}
