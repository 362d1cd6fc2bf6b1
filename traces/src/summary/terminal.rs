//! The summary as a terminal shows it.

use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter};

use indexmap::IndexMap;
use unicode_width::UnicodeWidthStr;

use super::figures::{MemorySummary, Summary};
use super::ipus;
use crate::profile::Profile;
use crate::text::{
    bytes, counted, duration, frequency, grouped, printable, share, shortened, table, wrapped,
};

const WIDTH: usize = 100;
const BAR_WIDTH: u64 = 40;
const SHOWN_STEPS: usize = 8;
const SHOWN_OPS: usize = 6;
const SHOWN_TENSORS: usize = 6;
const SHOWN_WARNINGS: usize = 10;
const SHOWN_ADVICE: usize = 3;

/// What fills the fullest tile of a program that does not fit, and what would fit.
pub fn memory_breakdown(profile: &Profile) -> String {
    MemorySummary::new(profile).to_string()
}

impl Display for Summary {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if let Some(model) = &self.model {
            model.write(f, self.cycles.host as f64 / self.cycles.total as f64)?;
        }
        self.write_time(f)?;
        ipus::write(f, &self.ipus, self.cycles.total, self.memory.limit_bytes)?;
        self.write_steps(f)?;
        write!(f, "\n{}", self.memory)?;
        self.write_notes(f)?;
        self.model.iter().try_for_each(|model| writeln!(f, "\nTrust: {}.", model.trust))
    }
}

impl Summary {
    fn write_time(&self, f: &mut Formatter) -> fmt::Result {
        let (total, target) = (self.cycles.total, &self.target);
        let factors = [self.replicas as usize, self.ipus.len()].into_iter().filter(|&count| count > 1);
        let ipus: String = factors.map(|count| format!("{count} × ")).collect();
        writeln!(
            f,
            "{}, {} on {ipus}{} ({} at {})",
            counted(total, "cycle"),
            duration(self.seconds),
            printable(&target.name),
            counted(target.tiles.into(), "tile"),
            frequency(target.clock_hz)
        )?;
        if total == 0 {
            return Ok(());
        }
        let phases = self.cycles.by_phase().filter(|&(_, cycles)| cycles > 0).map(|(phase, cycles)| {
            let length = (cycles as f64 / total as f64 * BAR_WIDTH as f64).round() as usize;
            let bar = format!("{:·<width$}", "█".repeat(length), width = BAR_WIDTH as usize);
            [phase.name().into(), bar, share(cycles, total), grouped(cycles)]
        });
        writeln!(f, "\n{}", table(&phases.collect::<Vec<_>>(), 2))?;
        writeln!(
            f,
            "Evidence: {} measured on silicon, {} from the vendor's estimates, {} inferred",
            share(self.evidence.measured, total),
            share(self.evidence.vendor, total),
            share(self.evidence.inferred, total)
        )?;
        if self.exchanged_bytes > 0 {
            writeln!(f, "Exchanged between tiles: {}", bytes(self.exchanged_bytes))?;
        }
        Ok(())
    }

    fn write_steps(&self, f: &mut Formatter) -> fmt::Result {
        let mut steps: Vec<_> = self.steps.iter().filter(|step| step.critical_cycles > 0).collect();
        if steps.is_empty() {
            return Ok(());
        }
        steps.sort_by_key(|step| Reverse(step.critical_cycles));
        let (shown, rest) = steps.split_at(steps.len().min(SHOWN_STEPS));
        let figures = |name: String, kind: &str, count: String, tiles: String, cycles: u64| {
            [name, kind.into(), count, tiles, grouped(cycles), share(cycles, self.cycles.total)]
        };
        let mut rows = vec![["step", "phase", "count", "tiles", "cycles", "share"].map(String::from)];
        rows.extend(shown.iter().map(|step| {
            figures(
                step.name.clone(),
                step.kind.name(),
                grouped(step.count),
                grouped(step.active_tiles),
                step.critical_cycles,
            )
        }));
        if !rest.is_empty() {
            let cycles = rest.iter().map(|step| step.critical_cycles).sum();
            rows.push(figures(
                format!("({} more)", grouped(rest.len() as u64)),
                "",
                String::new(),
                String::new(),
                cycles,
            ));
        }
        let others: usize =
            (1..6).map(|i| 2 + rows.iter().map(|row| row[i].width()).max().unwrap_or(0)).sum();
        for row in &mut rows {
            row[0] = shortened(&row[0], WIDTH.saturating_sub(others + 2).max(16));
        }
        write!(f, "\nCostliest steps, on the critical path:\n{}", table(&rows, 2))?;
        let shown_cycles: u64 = shown.iter().map(|step| step.critical_cycles).sum();
        if shown_cycles < self.cycles.total / 2 { self.write_ops(f) } else { Ok(()) }
    }

    /// When time is spread over many steps, such as one for each weight, the ops that they share say more.
    fn write_ops(&self, f: &mut Formatter) -> fmt::Result {
        let mut ops = IndexMap::<&str, u64>::new();
        for step in &self.steps {
            let label = step.name.rsplit('/').next().unwrap_or_default();
            *ops.entry(label.split('#').next().unwrap_or_default()).or_default() += step.critical_cycles;
        }
        ops.sort_by_key(|_, &cycles| Reverse(cycles));
        let shares = ops.iter().take(SHOWN_OPS).filter(|&(_, &cycles)| cycles > 0);
        let shares =
            shares.map(|(op, &cycles)| format!("{} {}", shortened(op, 64), share(cycles, self.cycles.total)));
        write_items(f, "  all steps, by op: ", shares.collect())
    }

    fn write_notes(&self, f: &mut Formatter) -> fmt::Result {
        let warnings = self.warnings.iter().map(|warning| format!("{} [{}]", warning.message, warning.code));
        write_list(f, "Warnings", warnings, SHOWN_WARNINGS)?;
        let advice = self.advice.iter().map(|advice| {
            let stake =
                format!("{}, {}", counted(advice.cycles, "cycle"), share(advice.cycles, self.cycles.total));
            format!("{} ({stake}): {}", advice.step, advice.message)
        });
        write_list(f, "Advice", advice, SHOWN_ADVICE)
    }
}

fn write_list(
    f: &mut Formatter,
    title: &str,
    items: impl ExactSizeIterator<Item = String>,
    most: usize,
) -> fmt::Result {
    let count = items.len();
    if count > 0 {
        writeln!(f, "\n{title}:")?;
    }
    for item in items.take(most) {
        f.write_str(&wrapped("  - ", item.split(' '), WIDTH))?;
    }
    if count > most {
        writeln!(f, "  ({} more in --json and --report)", count - most)?;
    }
    Ok(())
}

impl Display for MemorySummary {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (used, limit, fullest) = (self.max_tile_bytes, self.limit_bytes, &self.fullest);
        writeln!(
            f,
            "Fullest tile: tile {}{}, with {} of {} ({})",
            fullest.tile,
            fullest.ipu.map_or(String::new(), |ipu| format!(" of IPU {ipu}")),
            bytes(used),
            bytes(limit),
            share(used, limit)
        )?;
        if used > limit {
            let over = self.per_tile_bytes.iter().filter(|&&bytes| bytes > limit).count();
            let tiles = counted(self.per_tile_bytes.len() as u64, "tile");
            writeln!(
                f,
                "  too full   by {}; it does not fit on {} of {tiles}",
                counted(used - limit, "byte"),
                grouped(over as u64)
            )?;
        }
        if !fullest.step.is_empty() {
            writeln!(f, "  peak at    {}", shortened(&fullest.step, WIDTH - 13))?;
        }
        write_parts(f, "  by kind    ", &fullest.by_kind, usize::MAX)?;
        write_parts(f, "  by tensor  ", &fullest.by_tensor, SHOWN_TENSORS)?;
        write_list(f, "Each of these makes it fit", self.suggestions.iter().cloned(), usize::MAX)
    }
}

fn write_parts(f: &mut Formatter, lead: &str, parts: &IndexMap<String, u64>, most: usize) -> fmt::Result {
    let parts: Vec<_> = parts.iter().filter(|&(_, &size)| size > 0).collect();
    let (shown, rest) = parts.split_at(parts.len().min(most));
    let mut items: Vec<_> =
        shown.iter().map(|&(name, &size)| format!("{} {}", shortened(name, 64), bytes(size))).collect();
    if !rest.is_empty() {
        items.push(format!("{} more ({})", rest.len(), bytes(rest.iter().map(|&(_, size)| size).sum())));
    }
    write_items(f, lead, items)
}

fn write_items(f: &mut Formatter, lead: &str, mut items: Vec<String>) -> fmt::Result {
    let Some((_, earlier)) = items.split_last_mut() else { return Ok(()) };
    earlier.iter_mut().for_each(|item| item.push(','));
    f.write_str(&wrapped(lead, items, WIDTH))
}
