//! Outcomes as JUnit XML. It holds no times, so the same outcomes give the same bytes.

use super::outcome::{Outcome, Status, count};

pub fn junit(outcomes: &[Outcome]) -> String {
    let (failures, errors) = (count(outcomes, Status::Failed), count(outcomes, Status::Error));
    let suite =
        format!(r#"name="ipusim check" tests="{}" failures="{failures}" errors="{errors}""#, outcomes.len());
    let cases: String = outcomes.iter().map(test_case).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {suite}>\n  <testsuite {suite}>\n{cases}  </testsuite>\n</testsuites>\n"
    )
}

fn test_case(outcome: &Outcome) -> String {
    let (file, name, message) =
        (escaped(&outcome.file), escaped(&outcome.title()), escaped(&outcome.message));
    let explanation = escaped(&outcome.explanation());
    let body = match outcome.status {
        Status::Passed | Status::Blessed => format!("<system-out>{message}\n{explanation}</system-out>"),
        Status::Failed => format!("<failure message=\"{message}\">{message}\n{explanation}</failure>"),
        Status::Error => format!("<error message=\"{message}\">{message}\n{explanation}</error>"),
    };
    format!(
        "    <testcase classname=\"ipusim\" name=\"{name}\" file=\"{file}\">\n      {body}\n    </testcase>\n"
    )
}

fn escaped(text: &str) -> String {
    let mut xml = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => xml += "&amp;",
            '<' => xml += "&lt;",
            '>' => xml += "&gt;",
            '"' => xml += "&quot;",
            '\n' | '\t' => xml.push(c),
            // XML has no way to write these.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => xml.extend(c.escape_default()),
            _ => xml.push(c),
        }
    }
    xml
}
