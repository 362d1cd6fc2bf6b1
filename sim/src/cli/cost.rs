//! `ipusim cost`: prices a table of single vertices.

use std::path::PathBuf;

use backend::error::{Error, Result};
use clap::Args;
use vertices::cost::table::{Errors, Table};

use super::console;
use super::flags::setting;
use crate::file::csv;
use crate::file::document::read_text;
use crate::syntax::Value;
use crate::target::Target;

#[derive(Args)]
pub(super) struct Arguments {
    /// Columns: vertex, op, types, in_place, regions, extra; or m, k, n, input_type, partials_type.
    /// A filled `cycles` column is compared with the prediction
    #[arg(value_name = "TABLE.csv")]
    path: PathBuf,

    /// gc200, bow, c600, gc2, or a target file
    #[arg(long, value_name = "NAME|FILE", default_value = "gc200")]
    target: String,

    /// Override a target field (target.workers=3)
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    set: Vec<(String, Value)>,
}

pub(super) fn execute(Arguments { path, target, set }: &Arguments) -> Result<()> {
    let mut target = Target::load(target)?;
    for (key, value) in set {
        target.set(key.strip_prefix("target.").unwrap_or(key), value.to_json())?;
    }
    let table = Table::price(&target.chip, &read_text(path)?).map_err(|cause| {
        Error::invalid(format!("{}:{}: {}", path.display(), cause.line, cause.message)).with_help(cause.help)
    })?;
    console::print_while_read(&table.records().into_iter().flat_map(csv::line).collect::<Vec<_>>())?;
    if let Some(all) = table.errors() {
        console::note(format!(
            "{:<22} {:>6} {:>13} {:>8} {:>11}",
            "family", "rows", "median error", "worst", "within 10%"
        ));
        for (family, Errors { rows, median, worst, close }) in
            table.errors_by_family().into_iter().chain([("all", all)])
        {
            let [median, worst, close] = [median, worst, close].map(|fraction| 100.0 * fraction);
            console::note(format!("{family:<22} {rows:>6} {median:>12.2}% {worst:>7.2}% {close:>10.1}%"));
        }
    }
    Ok(())
}
