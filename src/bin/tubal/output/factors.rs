//! The output of a command whose result is several named arrays.

use std::path::{Path, PathBuf};

use tubal::io::{Array, Data, Form, Format, Members, Output};

use crate::failure::Result;
use crate::output::destination::create_output_with_format;
use crate::summary::Summary;

/// One archive, or one table for each of `N` arrays.
pub struct FactorOutput<const N: usize> {
    names: [&'static str; N],
    outputs: Vec<Output>,
}

impl<const N: usize> FactorOutput<N> {
    /// Validates `path`. For a table such as `usv.csv`, the array `u` goes to `usv-u.csv`.
    pub fn new(path: &Path, names: [&'static str; N], inputs: &[&PathBuf]) -> Result<Self> {
        let formats = [Format::Npz, Format::Mat, Format::Csv];
        let message = "the factors need a .npz, .mat or .csv file";
        let output = create_output_with_format(path, &formats, message)?;
        let create_table = |name| {
            let mut table_path = path.with_extension("").into_os_string();
            table_path.push(format!("-{name}."));
            table_path.extend(path.extension());
            Output::new(table_path)
        };
        let outputs = match output.format() {
            Format::Csv => names.iter().map(create_table).collect::<tubal::Result<_>>()?,
            _ => vec![output],
        };
        Output::ensure_inputs_spared(&outputs, inputs)?;
        Ok(Self { names, outputs })
    }

    /// Writes `arrays`, and in an archive also what `add_members` adds. Tables get the separators of
    /// the input with `form`, and the first array its row labels.
    pub fn write(
        self,
        arrays: [Array; N],
        add_members: impl FnOnce(Members) -> Members,
        form: &Form,
        summary: &mut Summary,
    ) -> Result<()> {
        if self.outputs[0].format() != Format::Csv {
            let members = (self.names.into_iter().zip(arrays))
                .fold(Members::default(), |members, (name, array)| members.array(name, array));
            self.outputs[0].write_members(&add_members(members))?;
            summary.add_file("output", &self.outputs[0]);
            return Ok(());
        }
        let mut tables =
            Vec::from_iter(arrays.map(|array| Data::from(array).with_columns_of(form)));
        tables.iter_mut().for_each(|table| table.form.channel_names.clear());
        let first_table = tables.remove(0).with_rows_of(form);
        tables.insert(0, first_table);
        self.outputs.iter().zip(&tables).try_for_each(|(output, table)| output.accepts(table))?;
        self.outputs.iter().zip(tables).try_for_each(|(output, table)| output.write(table))?;
        let paths = self.outputs.iter().map(|output| output.path().to_string_lossy());
        summary.add("output", Vec::from_iter(paths));
        Ok(())
    }
}
