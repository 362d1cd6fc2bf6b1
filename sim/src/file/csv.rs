//! Writes CSV whose text no spreadsheet runs as a formula.

use serde_json::Value;

/// One record, with its newline. `null` is an empty cell.
pub(crate) fn line(cells: impl IntoIterator<Item = impl Into<Value>>) -> Vec<u8> {
    let text = |cell: Value| match cell {
        Value::Null => String::new(),
        Value::String(text) => inert(&text),
        Value::Number(number) if number.is_f64() => format!("{:?}", number.as_f64().unwrap_or_default()),
        other => inert(&other.to_string()),
    };
    let mut line = csv::Writer::from_writer(Vec::new());
    line.write_record(cells.into_iter().map(|cell| text(cell.into())))
        .expect("writing to memory cannot fail");
    line.into_inner().expect("writing to memory cannot fail")
}

/// Puts a `'` before anything but a number that starts as a formula does. Where the locale's separator is not a
/// comma, a spreadsheet also starts a cell after each of `SEPARATORS`, and takes no notice of our quotes.
fn inert(text: &str) -> String {
    const SEPARATORS: [char; 4] = [';', '\t', '\r', '\n'];
    if text == "-" || text.parse().is_ok_and(f64::is_finite) {
        return text.to_owned();
    }
    let is_padding = |c: char| c.is_whitespace() || c.is_control() || c == '"';
    let runs = |part: &str| {
        part.trim_start_matches(is_padding).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    let lead = text.starts_with(['\t', '\r']).then_some("'");
    let parts = text.split_inclusive(SEPARATORS).flat_map(|part| [if runs(part) { "'" } else { "" }, part]);
    lead.into_iter().chain(parts).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_stay_and_formulas_become_text() {
        for kept in ["-1", "+2.5e3", "-", "a=b", "f32", "did you mean `x`; or -"] {
            assert_eq!(super::inert(kept), kept);
        }
        for (text, written) in [
            ("=1+1", "'=1+1"),
            ("-inf", "'-inf"),
            ("  @SUM(A1)", "'  @SUM(A1)"),
            ("\t=1", "'\t'=1"),
            ("a;=1;\"+b", "a;'=1;'\"+b"),
            ("＝1", "'＝1"),
        ] {
            assert_eq!(super::inert(text), written);
        }
    }
}
