//! Writes a run as one HTML page that needs no network.
//!
//! The page is fixed text. All that varies is one block of JSON, which its script shows as text, never as markup.

mod data;
mod pipeline;

use std::io::{self, Write};

use self::data::data;
use crate::profile::{Advice, Profile};
use crate::timeline::Timing;

/// Each file uses only those before it.
const SCRIPT: &str = concat!(
    include_str!("widgets.js"),
    include_str!("table.js"),
    include_str!("charts.js"),
    include_str!("data.js"),
    include_str!("overview.js"),
    include_str!("steps.js"),
    include_str!("modules.js"),
    include_str!("timeline.js"),
    include_str!("memory.js"),
    include_str!("traffic.js"),
    include_str!("page.js"),
);

/// Writes the report. With no `timing`, as for a program that does not fit, each step counts once.
pub fn write(
    profile: &Profile,
    timing: Option<&Timing>,
    advice: &[Advice],
    mut out: impl Write,
) -> io::Result<()> {
    // With no `<`, nothing in the data can end its element or start a comment.
    let data = data(profile, timing, advice).to_string().replace('<', "\\u003c");
    write!(out, include_str!("page.html"), style = include_str!("page.css"), script = SCRIPT, data = data)?;
    out.flush()
}

#[cfg(test)]
mod tests {
    use crate::testing::{compute, profile};

    #[test]
    fn a_name_cannot_leave_the_data() {
        let mut page = Vec::new();
        super::write(&profile(&[compute("</script><!--", &[1])]), None, &[], &mut page).unwrap();
        let page = String::from_utf8(page).unwrap();
        assert_eq!((page.matches("</script>").count(), page.matches("<!--").count()), (2, 0));
        assert!(page.contains(r#""names":["\u003c/script>\u003c!--"]"#));
    }
}
