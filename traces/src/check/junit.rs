//! Writes outcomes as JUnit XML. The report holds no times or ids, so the same outcomes give the same bytes.

use std::io;

use quick_xml::Writer;
use quick_xml::events::BytesText;

use super::outcome::{Outcome, Status, count};

pub fn junit(outcomes: &[Outcome]) -> String {
    let [tests, failures, errors] =
        [outcomes.len() as u64, count(outcomes, Status::Failed), count(outcomes, Status::Error)]
            .map(|n| n.to_string());
    let totals = [("name", "ipusim check"), ("tests", &tests), ("failures", &failures), ("errors", &errors)];
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    let written = xml.create_element("testsuites").with_attributes(totals).write_inner_content(|xml| {
        let suite = xml.create_element("testsuite").with_attributes(totals);
        suite.write_inner_content(|xml| outcomes.iter().try_for_each(|each| test_case(xml, each))).map(drop)
    });
    written.expect("writing to memory cannot fail");
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}\n", String::from_utf8_lossy(xml.get_ref()))
}

fn test_case(xml: &mut Writer<Vec<u8>>, outcome: &Outcome) -> io::Result<()> {
    let [name, file, message, explanation] =
        [&outcome.title(), &outcome.file, &outcome.message, &outcome.explanation()].map(|text| legal(text));
    let case = [("classname", "ipusim"), ("name", &name), ("file", &file)];
    xml.create_element("testcase").with_attributes(case).write_inner_content(|xml| {
        let body = match outcome.status {
            Status::Passed | Status::Blessed => xml.create_element("system-out"),
            Status::Failed => xml.create_element("failure").with_attribute(("message", &*message)),
            Status::Error => xml.create_element("error").with_attribute(("message", &*message)),
        };
        body.write_text_content(BytesText::new(&format!("{message}\n{explanation}"))).map(drop)
    })?;
    Ok(())
}

/// Spells out the characters that XML 1.0 forbids even as references, which `quick_xml` lets through.
fn legal(text: &str) -> String {
    let spell = |c: char| match c {
        '\0'..'\t' | '\x0b'..' ' | '\u{fffe}' | '\u{ffff}' => c.escape_default().to_string(),
        _ => c.to_string(),
    };
    text.chars().map(spell).collect()
}
