//! Value parsers for the options that derive `clap::Args`.

/// Parses a finite, non-negative number.
pub(crate) fn parse_non_negative(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (0.0..f64::INFINITY).contains(number));
    number.ok_or("it must be a finite number, and not negative")
}
