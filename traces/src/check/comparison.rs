//! What moved between two runs, and whether that is allowed.

use std::cmp::Reverse;
use std::fmt;
use std::str::FromStr;

use indexmap::IndexMap;

use super::baseline::{IpuPin, Pin};
use crate::text::{duration, grouped, printable, table};

#[derive(Clone, Debug)]
pub struct Comparison {
    pub(super) cycles: Change,
    pub(super) bytes: Change,
    /// The steps that moved, and the kinds of memory, largest change first.
    pub(super) steps: Vec<Change>,
    kinds: Vec<Change>,
    /// The IPUs whose busy time moved, and those whose fullest tile did.
    busy_ipus: Vec<Change>,
    full_ipus: Vec<Change>,
    /// The two times, if they differ by more than the cycles explain, as they do when the clock changes.
    seconds: Option<[f64; 2]>,
    /// The loops of both runs whose trips differ.
    loops: Vec<Change>,
}

/// A figure before and after. Either is missing for something new or gone.
#[derive(Clone, Debug)]
pub(super) struct Change {
    name: String,
    unit: String,
    before: Option<u64>,
    after: Option<u64>,
}

/// Which changes fail.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    pub tolerance: Tolerance,
    pub allow_gains: bool,
}

/// The drift that is allowed either way, written such as `2%`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tolerance {
    percent: f64,
}

pub(super) const COLUMNS: [&str; 6] = ["", "", "before", "after", "change", "%"];

impl Comparison {
    pub fn new(before: &Pin, after: &Pin) -> Self {
        let whole = |name: &str, unit: &str, before, after| Change {
            name: name.into(),
            unit: unit.into(),
            before: Some(before),
            after: Some(after),
        };
        let mut steps = changes(before.step_cycles(false), after.step_cycles(false));
        // A step's overlap changes whenever its neighbours do, so it is news only if nothing else is.
        if steps.is_empty() {
            steps = changes(before.step_cycles(true), after.step_cycles(true));
        }
        let mut loops = changes(trips(before), trips(after));
        loops.retain(|change| change.before.is_some() && change.after.is_some());
        Self {
            seconds: changed_seconds(before, after),
            loops,
            cycles: whole("total", "cycles", before.total_cycles, after.total_cycles),
            bytes: whole("fullest tile", "bytes", before.max_tile_bytes, after.max_tile_bytes),
            steps,
            kinds: changes(kinds(before), kinds(after)),
            busy_ipus: ipu_changes([before, after], "busy", |ipu| ipu.busy_cycles),
            full_ipus: ipu_changes([before, after], "bytes", |ipu| ipu.max_tile_bytes),
        }
    }

    pub fn is_unchanged(&self) -> bool {
        let parts = [&self.steps, &self.kinds, &self.loops, &self.busy_ipus, &self.full_ipus];
        self.totals_hold() && parts.into_iter().all(Vec::is_empty)
    }

    pub fn totals_hold(&self) -> bool {
        self.cycles.difference() == 0 && self.bytes.difference() == 0 && self.seconds.is_none()
    }

    pub fn passes(&self, policy: Policy) -> bool {
        let counts = [&self.cycles, &self.bytes]
            .map(|change| (change.before.unwrap_or(0) as f64, change.difference() as f64));
        let mut drifts =
            counts.into_iter().chain(self.seconds.map(|[before, after]| (before, after - before)));
        drifts.all(|(before, drift)| {
            policy.allow_gains && drift < 0.0 || drift.abs() * 100.0 <= policy.tolerance.percent * before
        })
    }

    /// A line for each loop whose trips changed.
    pub fn loop_lines(&self) -> impl Iterator<Item = String> {
        self.loops.iter().map(|change| {
            let [name, _, before, after, ..] = change.cells();
            format!("The trips of the loop `{name}` changed: {before} -> {after}")
        })
    }

    /// Sums up the change in a line, such as `cycles 900 -> 990 (+10.00%)`.
    pub fn headline(&self) -> String {
        let moved = [("cycles", &self.cycles), ("fullest tile's bytes", &self.bytes)]
            .into_iter()
            .filter(|(_, change)| change.difference() != 0);
        let parts = moved.map(|(what, change)| {
            let [_, _, before, after, _, percent] = change.cells();
            format!("{what} {before} -> {after} ({percent})")
        });
        let seconds = self.seconds.map(|[before, after]| {
            format!(
                "time {} -> {} ({:+.2}%)",
                duration(before),
                duration(after),
                100.0 * (after / before - 1.0)
            )
        });
        Vec::from_iter(parts.chain(seconds)).join(", ")
    }

    /// The same, with the times even where the cycles explain them.
    pub(super) fn headline_with_time(&self, before: &Pin, after: &Pin) -> String {
        let seconds =
            before.seconds.zip(after.seconds).filter(|(before, after)| before != after && *before > 0.0);
        Self { seconds: seconds.map(Into::into), ..self.clone() }.headline()
    }

    /// The two totals, each followed by the parts of it that moved.
    pub(super) fn rows(&self, most_steps: usize) -> Vec<(MetricRole, [String; 6])> {
        let mut rows = vec![(MetricRole::Total, self.cycles.cells())];
        let parts = self.busy_ipus.iter().chain(self.steps.iter().take(most_steps));
        rows.extend(parts.map(|part| (MetricRole::Part, part.cells())));
        if let Some(rest @ [_, ..]) = self.steps.get(most_steps..) {
            let sum = |side: fn(&Change) -> Option<u64>| {
                Some(rest.iter().filter_map(side).fold(0, u64::saturating_add))
            };
            let name = format!("({} more)", grouped(rest.len() as u64));
            let rest = Change {
                name,
                unit: String::new(),
                before: sum(|step| step.before),
                after: sum(|step| step.after),
            };
            rows.push((MetricRole::Part, rest.cells()));
        }
        rows.push((MetricRole::Total, self.bytes.cells()));
        rows.extend(self.full_ipus.iter().chain(&self.kinds).map(|part| (MetricRole::Part, part.cells())));
        rows
    }

    /// Makes a table for a terminal, with the steps that moved most.
    pub fn table(&self, most_steps: usize) -> String {
        let rows = self.rows(most_steps).into_iter().map(|(role, mut cells)| {
            if role == MetricRole::Part {
                cells[0].insert_str(0, "  ");
            }
            cells
        });
        table(&Vec::from_iter([COLUMNS.map(String::from)].into_iter().chain(rows)), 2)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MetricRole {
    Total,
    Part,
}

/// A name and a unit, with a figure.
type Figure<'a> = ((&'a str, &'a str), u64);

fn kinds(pin: &Pin) -> impl Iterator<Item = Figure<'_>> {
    pin.bytes_by_kind.iter().map(|(kind, &bytes)| ((&**kind, "bytes"), bytes))
}

fn trips(pin: &Pin) -> impl Iterator<Item = Figure<'_>> {
    pin.loops.iter().map(|(name, &trips)| ((&**name, "trips"), trips))
}

/// A lone IPU's figures say no more than the totals, and a run without any has nothing to compare.
fn ipu_changes(pins: [&Pin; 2], unit: &str, figure: fn(&IpuPin) -> u64) -> Vec<Change> {
    let counts = pins.map(|pin| pin.ipus.len());
    if counts.contains(&0) || counts == [1, 1] {
        return Vec::new();
    }
    let change = |ipu: usize| {
        let [before, after] = pins.map(|pin| pin.ipus.get(ipu).map(figure));
        Change { name: format!("IPU {ipu}"), unit: unit.into(), before, after }
    };
    (0..counts[0].max(counts[1])).map(change).filter(|change| change.difference() != 0).collect()
}

fn changed_seconds(before: &Pin, after: &Pin) -> Option<[f64; 2]> {
    // Tools that rewrite a baseline may keep fewer digits of a float.
    const SAME_CLOCK: f64 = 1e-12;
    let seconds = [before.seconds?, after.seconds?];
    let [old, new] = [seconds[0] * after.total_cycles as f64, seconds[1] * before.total_cycles as f64];
    ((old - new).abs() > SAME_CLOCK * old).then_some(seconds)
}

fn changes<'a>(
    before: impl Iterator<Item = Figure<'a>>,
    after: impl Iterator<Item = Figure<'a>>,
) -> Vec<Change> {
    let mut pairs: IndexMap<_, _> = before.map(|(key, figure)| (key, (Some(figure), None))).collect();
    after.for_each(|(key, figure)| pairs.entry(key).or_default().1 = Some(figure));
    let changes = pairs.into_iter().map(|((name, unit), (before, after))| Change {
        name: name.into(),
        unit: unit.into(),
        before,
        after,
    });
    let mut changes: Vec<_> = changes.filter(|change| change.difference() != 0).collect();
    changes.sort_by_key(|change| Reverse(change.difference().abs()));
    changes
}

impl Change {
    pub fn of_cycles(name: &str, [before, after]: [Option<u64>; 2]) -> Self {
        Self { name: name.into(), unit: "cycles".into(), before, after }
    }

    fn difference(&self) -> i128 {
        i128::from(self.after.unwrap_or(0)) - i128::from(self.before.unwrap_or(0))
    }

    pub fn cells(&self) -> [String; 6] {
        let difference = self.difference();
        let sign = ["-", "", "+"][(difference.signum() + 1) as usize];
        let percent = match (self.before, self.after) {
            _ if difference == 0 => "0%".into(),
            (None | Some(0), _) => "new".into(),
            (_, None) => "gone".into(),
            (Some(before), _) => {
                let percent = 100.0 * difference.abs() as f64 / before as f64;
                // A change never rounds to nothing.
                let decimals = (2..20)
                    .find(|&decimals| percent * 10u128.pow(decimals) as f64 >= 1.0)
                    .unwrap_or(2) as usize;
                format!("{sign}{percent:.decimals$}%")
            }
        };
        let figure = |figure: Option<u64>| figure.map_or("-".into(), grouped);
        let change = format!("{sign}{}", grouped(difference.unsigned_abs()));
        [
            printable(&self.name),
            printable(&self.unit),
            figure(self.before),
            figure(self.after),
            change,
            percent,
        ]
    }
}

impl Tolerance {
    pub fn percent(percent: f64) -> Option<Self> {
        (percent.is_finite() && percent >= 0.0).then_some(Self { percent })
    }
}

impl FromStr for Tolerance {
    type Err = String;

    /// A bare `2` or `0.02` could mean either of two things, so only zero may go without its sign.
    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.trim().strip_suffix('%');
        let tolerance = digits.unwrap_or(text).trim().parse().ok().and_then(Self::percent);
        tolerance
            .filter(|tolerance| digits.is_some() || tolerance.percent == 0.0)
            .ok_or_else(|| format!("expected a tolerance in per cent, such as `2%`, found `{text}`"))
    }
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}%", self.percent)
    }
}
