//! End-to-end tests of the choice of a method in `complete`.

use std::fs;

use serde_json::Value;
use tubal::prelude::*;

use super::fixture::CliFixture;
use crate::restore::low_rank::{make_low_rank, mask_with_nan};

#[test]
fn default_matches_the_typed_api_and_low_rank_options_select_low_rank() {
    let fixture = CliFixture::new();
    let table = mask_with_nan(&make_low_rank([40, 20], 2, &Dft));
    fixture.write_array("x.npy", table.clone());
    let expected = Imputation::new().run(&table).unwrap();
    let metrics = fixture.run("complete x.npy -o y.npy");
    assert_eq!(fixture.read_array("y.npy").into_tensor::<f64, 2>().unwrap(), expected.tensor);
    assert_eq!(metrics["method"], "factor-analysis");
    assert_eq!(metrics["steps"][0], format!("{} by factor-analysis on axes [1]", expected.missing));
    assert!(metrics["expected_error"].as_f64().unwrap() < 1e-3);

    let expected = Completion::new().run(&table).unwrap().tensor;
    for option in ["--method low-rank", "--transform dft", "--sigma 0", "--iterations 500"] {
        let metrics = fixture.run(&format!("complete x.npy {option} -o y.npy"));
        assert_eq!((&metrics["method"], &metrics["steps"]), (&"low-rank".into(), &Value::Null));
        assert_eq!(fixture.read_array("y.npy").into_tensor::<f64, 2>().unwrap(), expected);
    }
    fixture.assert_fails(
        "complete x.npy --method nonlocal --sigma 1",
        1,
        &["nonlocal", "low-rank"],
    );
    fixture.assert_fails("complete x.npy --method auto --model x.npy", 2, &["--method", "--model"]);
}

#[test]
fn empty_row_is_interpolated_only_if_the_rows_have_an_order() {
    let fixture = CliFixture::new();
    let table = make_low_rank([30, 2], 2, &Dft);
    let format_row = |row: usize| match row {
        7 => "nan,nan\n".into(),
        _ => format!("{},{}\n", table[[row, 0]], table[[row, 1]]),
    };
    let rows = String::from_iter((0..30).map(format_row));
    fs::write(fixture.path("sites.csv"), format!("a,b\n{rows}")).unwrap();
    fixture.assert_fails("complete sites.csv", 1, &["2 missing values", "axis 0", "[7]", "--axes"]);

    let rows = String::from_iter((0..30).map(|row| format!("{row},{}", format_row(row))));
    fs::write(fixture.path("series.csv"), format!("time (s),a,b\n{rows}")).unwrap();
    assert_eq!(fixture.run("complete series.csv -o out.csv")["missing"], 2);
}
