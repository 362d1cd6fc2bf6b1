//! One scatter chart, as SVG.

use quick_xml::escape::escape;

use crate::text::shortened;

/// The edges of the plotted area, in a picture of 400 by 240.
const LEFT: f64 = 72.0;
const RIGHT: f64 = 390.0;
const TOP: f64 = 14.0;
const BOTTOM: f64 = 210.0;
/// How many characters the labels below it have room for.
const LABEL_ROOM: usize = 52;

pub(super) struct Chart {
    pub caption: String,
    /// The labels below it, each with its share of the way across.
    pub ticks: Vec<(f64, String)>,
    pub marks: Vec<Mark>,
    /// Puts a height into words.
    pub show: fn(f64) -> String,
}

pub(super) struct Mark {
    /// Its share of the way across.
    pub across: f64,
    pub height: f64,
    pub fits: bool,
    pub tip: String,
}

impl Chart {
    /// The heights start at 0, so that their ratios can be seen.
    pub fn figure(&self) -> String {
        let tallest = self.marks.iter().map(|mark| mark.height).fold(f64::MIN_POSITIVE, f64::max);
        let x = |across: f64| LEFT + across * (RIGHT - LEFT);
        let y = |height: f64| BOTTOM - height / tallest * (BOTTOM - TOP);
        let grid = [0.0, tallest / 2.0, tallest].map(|height| {
            let (y, label) = (y(height), (self.show)(height));
            format!(r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/><text class="up" x="66" y="{y:.1}">{label}</text>"#)
        });
        let ticks = self.ticks.iter().map(|(across, label)| {
            let label = shortened(label, (LABEL_ROOM / self.ticks.len()).max(6));
            format!(r#"<text x="{:.1}" y="230">{}</text>"#, x(*across), escape(label))
        });
        let marks = self.marks.iter().map(|mark| {
            let (x, y, tip) = (x(mark.across), y(mark.height), escape(mark.tip.trim_end()));
            if mark.fits {
                format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="4"><title>{tip}</title></circle>"#)
            } else {
                format!(
                    r#"<path class="unfit" d="M{x:.1} {y:.1}m-4-4l8 8m0-8l-8 8"><title>{tip}</title></path>"#
                )
            }
        });
        let (caption, shapes) =
            (escape(&self.caption), String::from_iter(grid.into_iter().chain(ticks).chain(marks)));
        format!(
            "<figure><figcaption>{caption}</figcaption><svg viewBox=\"0 0 400 240\">{shapes}</svg></figure>\n"
        )
    }
}
