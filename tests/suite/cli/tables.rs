//! Tables and WAV files as the inputs and outputs of commands.

use std::fs;

use tubal::io;
use tubal::prelude::*;

use super::fixture::CliFixture;

fn read_text(fixture: &CliFixture, name: &str) -> String {
    fs::read_to_string(fixture.path(name)).unwrap()
}

#[test]
fn a_recording_keeps_its_rate_and_names_through_codes() {
    let fixture = CliFixture::new();
    let rows = (0..400).map(|index| {
        let pulse = [1.0, 4.0, -2.0].get((index + 30) % 50).unwrap_or(&0.0);
        format!("{},{pulse},{}\n", index as f64 / 200.0, -0.5 * pulse)
    });
    fs::write(fixture.path("in.csv"), format!("time,Fz,Cz\n{}", String::from_iter(rows))).unwrap();
    fixture.run("convert in.csv -o in.wav");
    for input in ["in.wav", "in.csv"] {
        let metrics = fixture.run(&format!("learn {input} --filters 1 --size 8 -o model.npz"));
        assert_eq!(metrics["shape"], serde_json::json!([2, 1, 8]));
    }
    for (arguments, rate) in [("in.csv", 200.0), ("in.wav", 200.0), ("in.wav --rate 1e7", 1e7)] {
        fixture.run(&format!("encode model.npz {arguments} -o events.csv"));
        let text = read_text(&fixture, "events.csv");
        let rows = text.strip_prefix("signal,filter,position,amplitude,time\n").unwrap();
        assert!(!rows.is_empty() && !rows.contains('e'), "{text}");
        for row in rows.lines() {
            let cells = Vec::from_iter(row.split(',').map(|cell| cell.parse::<f64>().unwrap()));
            assert_eq!(cells[4], cells[2] / rate);
        }
    }
    fixture.assert_fails("encode model.npz in.csv --rate 0", 2, &["--rate"]);

    fixture.run("encode model.npz in.csv -o codes.npz");
    fixture.run("decode model.npz codes.npz -o out.tsv");
    let form = io::read(fixture.path("out.tsv")).unwrap().form;
    assert_eq!((form.sample_rate, form.channel_names.join(",")), (Some(200.0), "Fz,Cz".into()));
}

#[test]
fn complete_fills_the_cells_that_are_empty_or_masked() {
    let fixture = CliFixture::new();
    let rows = (1..=12).map(|row| format!("s{row};{row};{};{row},0\n", 2 * row));
    let table = format!("site;a;b;c\n{}", String::from_iter(rows)).replace(";5,0", ";");
    fs::write(fixture.path("in.csv"), table).unwrap();
    fixture.write_array("mask.csv", Tensor::from_fn([12, 3], |index| f64::from(index == [2, 0])));
    assert_eq!(fixture.run("complete in.csv --missing mask.csv -o out.csv")["missing"], 2);
    assert!(read_text(&fixture, "out.csv").starts_with("site;a;b;c\ns1;1;2;1\n"));
    fixture.read_array("out.csv").ensure_finite("the result").unwrap();
}

#[test]
fn matrix_commands_write_tables() {
    let fixture = CliFixture::new();
    fs::write(fixture.path("a.csv"), "name,x,y\nfirst,2,0\nsecond,0,1\n").unwrap();
    fs::write(fixture.path("b.csv"), "p,q\n4,0\n0,3\n").unwrap();
    fixture.run("product a.csv b.csv -o c.csv");
    assert_eq!(read_text(&fixture, "c.csv"), "name,p,q\nfirst,8,0\nsecond,0,3\n");
    fixture.run("omp a.csv b.csv --atoms 1 -o codes.csv");
    assert_eq!(read_text(&fixture, "codes.csv"), "p,q\n2,0\n0,3\n");
    fixture.run("svd a.csv -o usv.csv");
    assert_eq!(read_text(&fixture, "usv-s.csv"), "2.0,0.0\n0.0,1.0\n");
    fixture.assert_fails("svd usv-u.csv -o usv.csv", 1, &["overwrite"]);
}
