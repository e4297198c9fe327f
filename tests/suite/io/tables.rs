//! CSV and TSV files.

use std::fs;

use proptest::prelude::*;
use tubal::io::{self, Array, Data};
use tubal::prelude::*;

use super::contains_all;
use crate::support::check_property;

/// Returns the values as `1 2; 3 4`, and the names as `a,b`.
#[track_caller]
fn describe_data(data: tubal::Result<Data>) -> [String; 2] {
    let Data { array, form } = data.unwrap();
    let matrix: Tensor<f64, 2> = array.into_tensor().unwrap();
    let format_row = |row: &[f64]| Vec::from_iter(row.iter().map(f64::to_string)).join(" ");
    let rows = Vec::from_iter(matrix.as_slice().chunks(matrix.shape()[1]).map(format_row));
    [rows.join("; "), form.channel_names.join(",")]
}

#[track_caller]
fn assert_reads(text: &str, values: &str, names: &str) {
    let data = io::read_bytes(text.as_bytes());
    assert!(data.is_ok(), "{text:?}: {data:?}");
    assert_eq!(describe_data(data), [values, names], "{text:?}");
}

fn rewrite_table(data: Data, name: &str) -> String {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(name);
    io::write(&path, data).unwrap();
    fs::read_to_string(path).unwrap()
}

#[test]
fn dialects_give_the_same_table() {
    for text in [
        "a,b\n1.5,-2\n1234.5,4\n",
        "\u{feff}a;b\r\n1,5;-2\r\n1.234,5;4",
        "a\tb\r1,5\t−2\r1\u{a0}234,5\t4\r",
        "sep=|\na|b\n1.5|-2\n1'234.5|4\n",
        "\"a\",\"b\"\n\"1.5\",\"-2\"\n\"1,234.5\",\"4\"\n",
        "a,b\n-,-\n1.5,-2\n1234.5,4\n",
        "a, b,\n1.5, -2,\n1.2345E+03, 4,\n",
        "# a b\n1.5   -2\n# remark\n1234.5 4\n",
        "Run 3,,\nRate,250,\n,,\n,a,b\n0,1.5,-2\n1,1234.5,4\n,,\nSource: lab,,\n",
        "Exported in 2024\n\na,b\n1.5,-2\n\n1234.5,4\n\nEnd of data\n",
        "\"a\" \"b\"\n\"1\" 1.5 -2\n\"2\" 1234.5 4\n",
        "id,a,note,b\n007,1.5,\"x,\ny\",-2\n008,1234.5,z,4\n",
    ] {
        assert_reads(text, "1.5 -2; 1234.5 4", "a,b");
    }
}

#[test]
fn encodings_keep_the_names() {
    let utf_16 = Vec::from_iter("\u{feff}µV\tb\r\n1\t2".encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [&utf_16[..], b"\xb5V,b\n1,2"] {
        assert_eq!(describe_data(io::read_bytes(bytes)), ["1 2", "µV,b"]);
    }
}

#[test]
fn empty_cells_are_missing_and_keep_their_rows() {
    assert_reads("a,b\n,2\nNA,#N/A\n,\n3,4\n", "NaN 2; NaN NaN; NaN NaN; 3 4", "a,b");
    assert_reads(",2\n3,4\n5,\n", "NaN 2; 3 4; 5 NaN", "");
    assert_reads("level\r\n1\r\n\r\n\"\"\r\n2,5\r\n\r\n", "1; NaN; NaN; 2.5", "level");
    assert_reads("\"\"\n1\n", "NaN; 1", "");
    let rare_remark = format!("a,event\n{}2,blink\n", "1,\n".repeat(1500));
    assert_eq!(io::read_bytes(rare_remark.as_bytes()).unwrap().array.shape(), [1501, 1]);
}

#[test]
fn numeric_headers_are_told_from_data() {
    assert_reads("0,1,2\n0.5,1,2\n", "0.5 1 2", "0,1,2");
    assert_reads("0,1,2\n3,4,5\n", "0 1 2; 3 4 5", "");
    assert_reads(",0,1\n0,5,6\n1,7,8\n", "5 6; 7 8", "0,1");
    assert_reads("sample,400,410\nleaf,5,6\n", "5 6", "400,410");
    assert_reads("wavelength,400.5,410\n1,5,6\n", "1 5 6", "wavelength,400.5,410");
    assert_reads("'400,410,420\n5,6,7\n", "5 6 7", "400,410,420");
    assert_reads("400nm,410nm\n5,6\n", "5 6", "400nm,410nm");
}

#[test]
fn commas_in_one_column_are_decimal_only_with_evidence() {
    assert_reads("1,5\n2,25\n", "1 5; 2 25", "");
    assert_reads("1,5\n2,05\n", "1.5; 2.05", "");
    assert_reads("a;b\n1,234;5\n", "1.234 5", "a,b");
}

#[test]
fn errors_name_the_line_and_the_cause() {
    let spectra = format!("1,2,3,4,5,6,7,8\n{}", "4,3,4,3,4,3,4,3\n".repeat(2));
    for (text, substrings) in [
        ("a,b\n1,2\n3\n5,6\n", &["line 3", "1 cells"][..]),
        ("a,b\n1,2,3\n4,5\n6,7\n", &["line 2", "3 cells"]),
        ("a,b\r\n1,x\r\n3,4\r\n5,6\r\n", &["line 2", "\"x\"", "\"b\""]),
        ("#DIV/0!,2,3\n3,4,5\n5,6,7\n", &["line 1", "#DIV/0!"]),
        ("1,2x\n3,4\n5,6\n", &["line 1", "2x"]),
        ("a,b\n1,12%\n3,14%\n", &["line 2", "12%"]),
        ("a,b\n1,2\n3,1e999\n", &["line 3", "1e999"]),
        ("a,b\n1,2\nsecond run\n3,4\n", &["line 3", "text between"]),
        ("a;b\n1,5;2\n3.5;4\n", &["line 3", "3.5", "comma"]),
        ("a\tb\n1,234\t5\n", &["line 2", "1,234", "thousands"]),
        ("level\n1,5\n2,25\n", &["line 2", "sep=;"]),
        ("a,b\n1,\"x\n2,y\n", &["line 2", "quote"]),
        ("item,a\nx,1\ny,2\nTotal,3\n", &["Total"]),
        ("[1,2,3,4]", &["line 1", "[1"]),
        ("only words\n", &["not a table"]),
        (&spectra, &["line 1", "header or data"]),
        ("0\n0.25\n1.5\n", &["line 1", "header or data"]),
    ] {
        let result = io::read_bytes(text.as_bytes()).map_err(|error| error.to_string());
        assert!(
            result.as_ref().is_err_and(|error| contains_all(error, substrings)),
            "{text:?}: {result:?}"
        );
    }
}

#[test]
fn uniform_times_give_the_sample_rate() {
    let read_rate = |header: &str, format_time: &dyn Fn(f64) -> String| {
        let rows = (0..500).map(|index| format!("{},1\n", format_time(f64::from(index))));
        let data = io::read_bytes(format!("{header}\n{}", String::from_iter(rows)).as_bytes());
        assert_eq!(data.as_ref().unwrap().array.shape(), [500, 1]);
        data.unwrap().form.sample_rate
    };
    assert_eq!(read_rate("time,a", &|index| format!("{:.3}", 7.0 + index / 256.0)), Some(256.0));
    assert_eq!(read_rate("Time (ms),a", &|index| (4.0 * index).to_string()), Some(250.0));
    assert_eq!(read_rate("t,a\nms,mV", &|index| (0.5 * index).to_string()), Some(2000.0));
    assert_eq!(read_rate("time,a", &|index| index.to_string()), None);
    let drop_sample = |index: f64| ((index + f64::from(index > 250.0)) / 100.0).to_string();
    assert_eq!(read_rate("time,a", &drop_sample), None);
    assert_reads("T,a\n21.5,1\n20.5,2\n", "21.5 1; 20.5 2", "T,a");
}

#[test]
fn selector_picks_columns_by_name_or_number() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("table.csv");
    fs::write(&path, "time,a,b:c,price\n0.5,1,2,$3\n1.0,4,5,$6\n").unwrap();
    let read_columns = |selector| io::read(format!("{}:{selector}", path.display()));
    assert_eq!(describe_data(read_columns("b:c,a")), ["2 1; 5 4", "b:c,a"]);
    assert_eq!(describe_data(read_columns("1-2")), ["0.5 1; 1 4", "time,a"]);
    assert!(read_columns("5").unwrap_err().to_string().contains("no column \"5\""));
}

#[test]
fn a_table_is_written_as_it_was_read() {
    for (text, name) in [
        ("\u{feff}Zeit;µV;note;b\n0,00;1,5;x;\n0,25;-2;y;1e-7\n", "out.csv"),
        ("date\ta\n2024-01-02 10:00\t1\n2024-01-03\t0.1\n", "out.tsv"),
        ("0.0,1.0,2.0\nNaN,NaN,NaN\n0.5,inf,3.0\n", "out.csv"),
    ] {
        assert_eq!(rewrite_table(io::read_bytes(text.as_bytes()).unwrap(), name), text);
    }
}

#[test]
fn names_and_labels_stay_text_in_a_spreadsheet() {
    let text = "id,Fz,=1+1,@a,1-2,007,SEPT2,TRUE,a;=b\n007,1,2,3,4,5,6,7,8\n-2+3,1,2,3,4,5,6,7,8\n";
    let data = io::read_bytes(text.as_bytes()).unwrap();
    let written = rewrite_table(data.clone(), "out.csv");
    let expected = "id,Fz,'=1+1,'@a,'1-2,'007,'SEPT2,'TRUE,a;'=b\n\
                    '007,1,2,3,4,5,6,7,8\n'-2+3,1,2,3,4,5,6,7,8\n";
    assert_eq!(written, expected);
    let names = io::read_bytes(written.as_bytes()).unwrap().form.channel_names;
    assert_eq!(names[..7], data.form.channel_names[..7]);
}

#[test]
fn written_values_and_rates_read_back_exactly() {
    let strategy = (2..9usize, 1..6usize, any::<u64>(), -30..30i32, prop::option::of(1..50_000u32));
    check_property(64, strategy, &|(row_count, column_count, seed, exponent, rate)| {
        let matrix =
            Tensor::<f64, 2>::random([row_count, column_count], seed) * 10f64.powi(exponent);
        let mut data = Data::from(matrix.clone()).with_axes("tc").unwrap();
        data.form.sample_rate = rate.map(|rate| f64::from(rate) + 0.5);
        for name in ["out.csv", "out.tsv"] {
            let actual = io::read_bytes(rewrite_table(data.clone(), name).as_bytes()).unwrap();
            assert_eq!(actual.array, Array::from(matrix.clone()));
            assert_eq!(actual.form.sample_rate, data.form.sample_rate);
        }
    });
}
