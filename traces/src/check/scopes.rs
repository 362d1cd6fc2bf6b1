//! What moved between two runs, added up by scope. In a model, the scopes are its modules.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::baseline::Pin;
use super::comparison::Change;
use crate::text::{duration, table};

/// The cycles that the steps in a scope add to each of the two runs, if it has any there.
#[derive(Default)]
struct Scope<'a> {
    cycles: [Option<u64>; 2],
    inner: BTreeMap<&'a str, Scope<'a>>,
}

/// A scope that is to be shown, in the order of the tree.
struct Row {
    depth: usize,
    name: String,
    cycles: [Option<u64>; 2],
    /// The largest change in it or in a scope inside it, as two of those may cancel out.
    largest_change: u64,
}

/// A tree of the scopes that moved most, down to single ops, or nothing if it would be a flat list.
pub(super) fn scope_table(pins: [&Pin; 2], most_rows: usize) -> Option<String> {
    let mut rows = Vec::new();
    Scope::of(pins).list_inner(0, &mut rows);
    rows.retain(|row| row.largest_change > 0);
    if rows.iter().all(|row| row.depth == 0) {
        return None;
    }
    // The sort is stable, and a scope comes before those inside it, so no row is kept without its outer ones.
    let mut kept = Vec::from_iter(0..rows.len());
    kept.sort_by_key(|&index| Reverse(rows[index].largest_change));
    kept.truncate(most_rows);
    kept.sort_unstable();

    let heading = ["by scope", "before", "after", "change", "%", "time"].map(String::from);
    let cells = kept.iter().map(|&index| rows[index].cells(pins));
    Some(table(&Vec::from_iter([heading].into_iter().chain(cells)), 1))
}

impl<'a> Scope<'a> {
    fn of(pins: [&'a Pin; 2]) -> Self {
        let mut root = Self::default();
        for (side, pin) in pins.into_iter().enumerate() {
            for (name, cycles) in pin.critical_cycles() {
                let mut scope = &mut root;
                for label in name.split('/') {
                    scope = scope.inner.entry(label).or_default();
                    scope.cycles[side] = Some(scope.cycles[side].unwrap_or(0).saturating_add(cycles));
                }
            }
        }
        root
    }

    fn change(&self) -> u64 {
        self.cycles[0].unwrap_or(0).abs_diff(self.cycles[1].unwrap_or(0))
    }

    /// Appends the rows of the scopes inside it, and returns the largest change in any.
    fn list_inner(&self, depth: usize, rows: &mut Vec<Row>) -> u64 {
        let mut scopes = Vec::from_iter(&self.inner);
        scopes.sort_by_key(|(_, scope)| Reverse(scope.change()));
        let mut largest = 0;
        for (label, mut scope) in scopes {
            // A scope that holds nothing but another shares its row.
            let mut name = (*label).to_owned();
            while let Some((label, only)) = scope.inner.first_key_value()
                && only.cycles == scope.cycles
                && scope.inner.len() == 1
            {
                (name, scope) = (format!("{name}/{label}"), only);
            }
            let own = rows.len();
            rows.push(Row { depth, name, cycles: scope.cycles, largest_change: 0 });
            rows[own].largest_change = scope.list_inner(depth + 1, rows).max(scope.change());
            largest = largest.max(rows[own].largest_change);
        }
        largest
    }
}

impl Row {
    fn cells(&self, pins: [&Pin; 2]) -> [String; 6] {
        let [name, _, before, after, change, percent] = Change::of_cycles(&self.name, self.cycles).cells();
        let seconds = |side: usize| pins[side].seconds_of(self.cycles[side].unwrap_or(0));
        let time = match seconds(1).zip(seconds(0)).map(|(after, before)| after - before) {
            Some(gain) if gain < 0.0 => format!("-{}", duration(-gain)),
            Some(loss) if loss > 0.0 => format!("+{}", duration(loss)),
            Some(_) => "0".to_owned(),
            None => "-".to_owned(),
        };
        ["  ".repeat(self.depth) + &name, before, after, change, percent, time]
    }
}
