//! The meaning of one cell: a number, a missing value or text.

/// The spellings of a missing value, in any case.
const MISSING_TOKENS: [&str; 14] =
    ["", "na", "n/a", "n.a.", "<na>", "#n/a", "#nv", "nan", "-nan", "null", "none", "-", "–", "?"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DecimalMark {
    Point,
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CellKind {
    Missing,
    /// A number under either [`DecimalMark`].
    Number,
    /// A number with a unit, a currency or brackets, or a complex number. It is an error among
    /// numbers, so that a column of them is not taken for labels.
    Quantity,
    Text,
}

pub(super) fn classify_cell(cell: &str) -> CellKind {
    if is_missing(cell) {
        CellKind::Missing
    } else if parse_any_number(cell).is_some() {
        CellKind::Number
    } else if is_quantity(cell) {
        CellKind::Quantity
    } else {
        CellKind::Text
    }
}

pub(super) fn is_missing(cell: &str) -> bool {
    MISSING_TOKENS.iter().any(|token| cell.eq_ignore_ascii_case(token))
}

fn is_quantity(cell: &str) -> bool {
    let number = cell
        .trim_start_matches(|letter: char| "([{<>~$€£¥-+ ".contains(letter))
        .trim_end_matches(|letter: char| !letter.is_ascii_digit());
    let is_complex = cell.trim_end_matches(')').ends_with(['i', 'j'])
        && number.chars().all(|letter| letter.is_ascii_digit() || "+-.eE ".contains(letter));
    !number.is_empty() && (is_complex || parse_any_number(number).is_some())
}

/// Parses `cell` with a decimal point if it can, and otherwise with a decimal comma.
pub(super) fn parse_any_number(cell: &str) -> Option<f64> {
    parse_number(cell, DecimalMark::Point).or_else(|| parse_number(cell, DecimalMark::Comma))
}

/// Parses a number that may have thousands separators, or a boolean. Returns `None` if a finite
/// number overflows.
pub(super) fn parse_number(cell: &str, mark: DecimalMark) -> Option<f64> {
    let plain = Some(cell).filter(|cell| mark == DecimalMark::Point || !cell.contains(['.', ',']));
    let value =
        plain.and_then(|cell| cell.parse::<f64>().ok()).or_else(|| parse_localized(cell, mark))?;
    (!value.is_infinite() || !cell.bytes().any(|byte| byte.is_ascii_digit())).then_some(value)
}

fn parse_localized(cell: &str, mark: DecimalMark) -> Option<f64> {
    if let Some(index) = ["false", "true"].iter().position(|name| cell.eq_ignore_ascii_case(name)) {
        return Some(index as f64);
    }
    let (decimal_mark, group_mark) = match mark {
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
    let (sign, magnitude) = match cell.strip_prefix(['-', '−', '–']) {
        Some(magnitude) => (-1.0, magnitude),
        None => (1.0, cell.strip_prefix('+').unwrap_or(cell)),
    };
    let integer_len = magnitude.find([decimal_mark, 'e', 'E']).unwrap_or(magnitude.len());
    let (integer, rest) = magnitude.split_at(integer_len);
    let mut plain = String::with_capacity(cell.len());
    let mut groups = integer.split([group_mark, ' ', '\u{a0}', '\u{202f}', '\'', '’']).peekable();
    while let Some(group) = groups.next() {
        let is_valid = match (plain.is_empty(), groups.peek().is_none()) {
            (true, true) => true,
            (true, false) => matches!(group.len(), 1..=3) && !group.starts_with('0'),
            // Indian grouping has pairs before the last three digits.
            (false, false) => matches!(group.len(), 2 | 3),
            (false, true) => group.len() == 3,
        };
        if !is_valid || !group.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        plain.push_str(group);
    }
    if let Some(fraction) = rest.strip_prefix(decimal_mark) {
        plain.extend([".", fraction]);
    } else if rest.contains(group_mark) {
        return None;
    } else {
        plain.push_str(rest);
    }
    Some(sign * plain.parse::<f64>().ok()?)
}

/// Removes what keeps `cell` text in a spreadsheet: a leading apostrophe, or `="..."`.
pub(super) fn unescape_text(cell: &str) -> &str {
    let literal = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
    literal.or(cell.strip_prefix('\'')).unwrap_or(cell)
}
