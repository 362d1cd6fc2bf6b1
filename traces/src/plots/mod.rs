//! Draws many runs on one HTML page that needs no network: a chart for each varied key, one for memory, and a table.

mod chart;
#[cfg(test)]
mod tests;

use indexmap::IndexSet;
use quick_xml::escape::escape;

use self::chart::{Chart, Mark};
use crate::summary::rate;
use crate::text::{bytes, duration, grouped};

/// The runs of a sweep or of a search.
pub struct Plots {
    /// What was run.
    pub title: String,
    /// Those that were varied.
    pub keys: Vec<String>,
    /// The first that was timed is what the others' speed-ups are over.
    pub points: Vec<Point>,
}

/// One run. It lacks the figures that a failure left unknown.
pub struct Point {
    /// One for each key.
    pub values: Vec<String>,
    pub seconds: Option<f64>,
    /// Only a model has it.
    pub samples_per_second: Option<f64>,
    pub max_tile_bytes: Option<u64>,
    pub fits: bool,
    pub remark: String,
}

impl Plots {
    /// The whole page.
    pub fn page(&self) -> String {
        let by_key = (0..self.keys.len()).map(|key| self.against_key(key));
        let charts: String = by_key.chain([self.against_memory()]).map(|chart| chart.figure()).collect();
        format!(
            include_str!("page.html"),
            title = escape(&self.title),
            style = include_str!("page.css"),
            script = include_str!("sort.js"),
            charts = charts,
            table = self.table()
        )
    }

    fn has_rates(&self) -> bool {
        self.points.iter().any(|point| point.samples_per_second.is_some())
    }

    /// A point's rate if any has one, and otherwise its time.
    fn heights(&self) -> impl Iterator<Item = (&Point, Option<f64>)> {
        let has_rates = self.has_rates();
        self.points
            .iter()
            .map(move |point| (point, if has_rates { point.samples_per_second } else { point.seconds }))
    }

    fn measure(&self) -> (&'static str, fn(f64) -> String) {
        if self.has_rates() { ("samples a second", rate) } else { ("time", duration) }
    }

    /// `place` is a point's share of the way across.
    fn chart(&self, across: &str, ticks: Vec<(f64, String)>, place: impl Fn(&Point) -> Option<f64>) -> Chart {
        let (up, show) = self.measure();
        let mark = |(point, height): (&Point, Option<f64>)| {
            let settings = self.keys.iter().zip(&point.values).map(|(key, value)| format!("{key}={value}"));
            let words = settings.chain(height.map(show)).chain([point.remark.clone()]);
            let tip = Vec::from_iter(words).join("\n");
            Some(Mark { across: place(point)?, height: height.unwrap_or(0.0), fits: point.fits, tip })
        };
        let marks = self.heights().filter_map(mark).collect();
        Chart { caption: format!("{up} against {across}"), ticks, marks, show }
    }

    /// The values are spaced evenly, since sizes usually double.
    fn against_key(&self, key: usize) -> Chart {
        const MOST_TICKS: usize = 8;
        let mut values = IndexSet::<&str>::from_iter(self.points.iter().map(|point| &*point.values[key]));
        let number = |value: &str| value.parse::<f64>().unwrap_or(f64::INFINITY);
        values.sort_by(|a, b| number(a).total_cmp(&number(b)));
        let place = |index: usize| (index as f64 + 0.5) / values.len() as f64;
        let labelled = values.iter().enumerate().step_by(values.len().div_ceil(MOST_TICKS).max(1));
        let ticks = labelled.map(|(index, value)| (place(index), value.to_string())).collect();
        self.chart(&self.keys[key], ticks, |point| values.get_index_of(&*point.values[key]).map(place))
    }

    fn against_memory(&self) -> Chart {
        const WIDTH_USED: f64 = 0.92;
        let most = self.points.iter().filter_map(|point| point.max_tile_bytes).max().unwrap_or(0).max(1);
        let place = |count: u64| count as f64 / most as f64 * WIDTH_USED;
        let ticks = [0, most / 2, most].map(|count| (place(count), bytes(count))).to_vec();
        self.chart("the fullest tile", ticks, |point| point.max_tile_bytes.map(place))
    }

    fn table(&self) -> String {
        let ((measure, show), has_rates) = (self.measure(), self.has_rates());
        let titles =
            self.keys.iter().map(String::as_str).chain([measure, "speed-up", "fullest tile", "remark"]);
        let head: String =
            titles.map(|title| format!("<th><button>{}</button></th>", escape(title))).collect();
        let first = self.heights().find_map(|(_, height)| height);
        let text = |text: &str| format!("<td>{}</td>", escape(text));
        let figure = |number: Option<f64>, show: &dyn Fn(f64) -> String| match number {
            Some(number) => format!(r#"<td data-number="{number}">{}</td>"#, show(number)),
            None => text(""),
        };
        let row = |(point, height): (&Point, Option<f64>)| {
            let gain =
                height.zip(first).map(|(own, first)| if has_rates { own / first } else { first / own });
            format!(
                "<tr class=\"{}\">{}{}{}{}{}</tr>\n",
                if point.fits { "fits" } else { "unfit" },
                point.values.iter().map(|value| text(value)).collect::<String>(),
                figure(height, &show),
                figure(gain.filter(|gain| gain.is_finite()), &|gain| format!("{gain:.2}×")),
                figure(point.max_tile_bytes.map(|count| count as f64), &|count| grouped(count as u64)),
                text(&point.remark),
            )
        };
        format!(
            "<thead><tr>{head}</tr></thead>\n<tbody>\n{}</tbody>",
            self.heights().map(row).collect::<String>()
        )
    }
}
