//! Columns of times, and the sample rate that they imply.

/// Names of a column of times, in any case, without a unit.
const TIME_NAMES: [&str; 9] =
    ["t", "time", "times", "timestamp", "timestamps", "elapsed time", "zeit", "temps", "tiempo"];

/// Units of time, with the number of them in a second.
const TIME_UNITS: [(&[&str], f64); 6] = [
    (&["s", "sec", "secs", "second", "seconds"], 1.0),
    (&["ms", "msec", "millis", "milliseconds"], 1e3),
    (&["us", "µs", "μs", "microseconds"], 1e6),
    (&["ns"], 1e9),
    (&["min", "minutes"], 1.0 / 60.0),
    (&["h", "hours"], 1.0 / 3600.0),
];

/// Other units that appear in the second row of a header.
const SIGNAL_UNITS: [&str; 16] =
    ["", "-", "%", "v", "mv", "uv", "µv", "μv", "volt", "a", "ma", "pa", "g", "hz", "°c", "mmhg"];

/// The distance from a uniform grid, in steps, that the rounding of printed times may cause. One
/// dropped sample causes about 0.5 or more.
const MAX_DEVIATION: f64 = 0.3;

/// Splits a lower-case name such as `time (ms)` or `t_s` into its stem and its unit.
fn split_unit(name: &str) -> (&str, &str) {
    let name = name.trim_end_matches([')', ']']);
    match name.rsplit_once(['(', '[', '_', '/', ' ']) {
        Some((stem, unit)) if !TIME_NAMES.contains(&name) => {
            (stem.trim_end_matches([' ', '/']), unit)
        }
        _ if name.len() > 2 && find_units_per_second(name).is_some() && name != "min" => {
            ("time", name)
        }
        _ => (name, ""),
    }
}

fn find_units_per_second(unit: &str) -> Option<f64> {
    TIME_UNITS.iter().find(|(names, _)| names.contains(&unit)).map(|&(_, count)| count)
}

pub(super) fn is_time_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let (stem, unit) = split_unit(&name);
    // `t_1` and `T (°C)` are channels.
    TIME_NAMES.contains(&stem) && (unit.is_empty() || find_units_per_second(unit).is_some())
}

pub(super) fn is_unit(cell: &str) -> bool {
    let cell = cell.to_lowercase();
    cell.starts_with(['(', '['])
        || SIGNAL_UNITS.contains(&&*cell)
        || find_units_per_second(&cell).is_some()
}

/// Returns the rate in Hz of the `times` in the column `name`, or `None` unless they are uniform.
/// It has the fewest digits that the rounding of the times allows.
pub(super) fn infer_sample_rate(name: &str, times: &[f64]) -> Option<f64> {
    let units_per_second = match find_units_per_second(split_unit(&name.to_lowercase()).1) {
        Some(count) => count,
        // Integers without a unit are as often milliseconds or indices as seconds.
        None if times.iter().all(|time| time.fract() == 0.0) => return None,
        None => 1.0,
    };
    let [first, .., last] = *times else { return None };
    let step = (last - first) / (times.len() - 1) as f64;
    let mut max_deviation = 0.0f64;
    for (index, time) in times.iter().enumerate() {
        let deviation = (time - first - index as f64 * step).abs();
        max_deviation =
            max_deviation.max(Some(deviation).filter(|&value| value < MAX_DEVIATION * step)?);
    }
    let rate = Some(units_per_second / step).filter(|rate| rate.is_normal())?;
    let tolerance = rate * (2.0 * max_deviation / (last - first) + 1e-12);
    let mut roundings =
        (0..17).flat_map(|digit_count| format!("{rate:.digit_count$e}").parse::<f64>());
    roundings.find(|rounded| (rounded - rate).abs() <= tolerance)
}
