//! `ipusim targets`: lists the built-in targets, or prints one as a target file.

use backend::error::Result;
use clap::Args;
use serde_json::{Value, json};
use traces::text;

use super::console;
use crate::target::Target;

#[derive(Args)]
pub(super) struct Arguments {
    /// The target to print in full: a built-in one, or a target file
    #[arg(value_name = "NAME")]
    name: Option<String>,

    /// List the targets as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn execute(Arguments { name, json }: &Arguments) -> Result<()> {
    if let Some(name) = name {
        return console::print_json(&Target::load(name)?.to_json());
    }
    let targets: Vec<Target> =
        Target::names().iter().map(|name| Target::builtin(name)).collect::<Result<_>>()?;
    if *json {
        let entry = |Target { chip, .. }: &Target| {
            let (tiles, tile_bytes, clock_hz) = (chip.tiles(), chip.tile_bytes(), chip.clock_hz());
            json!({"name": chip.name(), "tiles": tiles, "tile_bytes": tile_bytes, "clock_hz": clock_hz, "description": chip.description()})
        };
        return console::print_json(&json!({"targets": Value::from_iter(targets.iter().map(entry))}));
    }
    console::print(format!("{:<6} {:>6} {:>10} {:>9}\n", "name", "tiles", "memory", "clock"))?;
    targets.iter().try_for_each(|Target { chip, .. }| {
        let (memory, clock) = (text::bytes(chip.tile_bytes()), text::frequency(chip.clock_hz()));
        console::print(format!(
            "{:<6} {:>6} {memory:>10} {clock:>9}  {}\n",
            chip.name(),
            chip.tiles(),
            chip.description()
        ))
    })
}
