//! Writes `docs/accuracy.md`: every published figure that a program can rebuild, beside its prediction.

mod programs;

use std::fmt::Write;

use serde::Deserialize;
use traces::text::grouped;
use vertices::cost::table::{Errors, Table};

use self::programs::{Reading, Rebuilt, Role};
use crate::support::{repository, summary, total_cycles};

const COMMAND: &str = "BLESS=1 cargo test --test e2e accuracy";

/// A row of `measurements.csv` or `model_runs.csv`.
#[derive(Deserialize)]
struct Row {
    id: String,
    target: String,
    setup: String,
    value: f64,
    unit: String,
}

struct Comparison {
    row: Row,
    rebuilt: Rebuilt,
    published: u64,
    predicted: u64,
}

#[test]
fn the_accuracy_page_is_current() {
    let (mut compared, mut left_out) = (Vec::new(), String::new());
    for row in rows("measurements.csv").chain(rows("model_runs.csv")) {
        match programs::rebuild(&row) {
            Ok(rebuilt) => compared.push(Comparison::new(row, rebuilt)),
            Err(reason) => writeln!(left_out, "| `{}` | {reason} |", row.id).unwrap(),
        }
    }
    let section = |name: &'static str| compared.iter().filter(move |each| each.rebuilt.section == name);
    let errors = |name| {
        Errors::of(section(name).filter(|each| each.rebuilt.role != Role::Bound).map(Comparison::error))
    };
    assert!(errors("matmul").unwrap().median <= 0.1, "{:?}", errors("matmul"));

    let mut page = include_str!("page.md").replace("{command}", COMMAND).replace("{left_out}\n", &left_out);
    for name in ["library", "kernels", "exchange", "matmul", "matmul_parts", "model_reduce", "model_matmul"] {
        page = page.replace(&format!("{{{name}}}\n"), &table(section(name)));
        page = page.replace(&format!("{{{name}_errors}}"), &cells(errors(name).unwrap()));
    }
    for name in ["vertex-cycles", "amp-cycles"] {
        let table = Table::price(&isa::Target::default(), &data(&format!("{name}.csv"))).unwrap();
        page = page.replace(&format!("{{{name}}}"), &cells(table.errors().unwrap()));
    }

    let path = repository("docs/accuracy.md");
    if std::env::var_os("BLESS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    let stored = std::fs::read_to_string(&path).unwrap();
    let moved: Vec<&str> = page.lines().filter(|line| !stored.contains(line)).collect();
    assert!(
        stored.lines().eq(page.lines()),
        "docs/accuracy.md is stale; run `{COMMAND}`\n{}",
        moved.join("\n")
    );
}

impl Comparison {
    fn new(row: Row, rebuilt: Rebuilt) -> Self {
        let run = summary(&rebuilt.program, &["--timing-only", "--allow-oversize"]);
        let seconds_to_cycles = |seconds: f64| seconds * run["target"]["clock_hz"].as_f64().unwrap();
        let published = match row.unit.as_str() {
            "cycles" if row.setup.contains("includes the 45 cycles") => row.value - 45.0,
            "cycles" => row.value,
            "ns" => seconds_to_cycles(row.value * 1e-9),
            "MB/s" => seconds_to_cycles(rebuilt.amount / (row.value * 1e6)),
            "TFLOP/s" => seconds_to_cycles(rebuilt.amount / (row.value * 1e12)),
            unit => panic!("{}: unknown unit {unit}", row.id),
        };
        let predicted = match rebuilt.reading {
            Reading::Total => total_cycles(&run),
            Reading::Exchange => run["cycles"]["exchange"].as_u64().unwrap(),
            Reading::Multiply => {
                let steps = run["steps"].as_array().unwrap().iter();
                steps.max_by_key(|step| step["flops"].as_u64()).unwrap()["cycles"].as_u64().unwrap()
            }
        };
        Self { row, rebuilt, published: published.round() as u64, predicted }
    }

    fn error(&self) -> f64 {
        self.predicted as f64 / self.published as f64 - 1.0
    }
}

fn table<'c>(comparisons: impl Iterator<Item = &'c Comparison>) -> String {
    let mut text =
        "| Row | Chip | Published | Predicted | Error | Use |\n|---|---|--:|--:|--:|---|\n".to_owned();
    for each in comparisons {
        let role = match each.rebuilt.role {
            Role::Calibration => "calibration",
            Role::Choice => "choice",
            Role::Check => "check",
            Role::Bound => "upper bound",
        };
        let (Row { id, target, .. }, error) = (&each.row, 100.0 * each.error());
        let [published, predicted] = [each.published, each.predicted].map(grouped);
        writeln!(text, "| `{id}` | {target} | {published} | {predicted} | {error:+.1}% | {role} |").unwrap();
    }
    text
}

fn cells(Errors { rows, median, worst, .. }: Errors) -> String {
    format!("{rows} | {:.1}% | {:.1}%", 100.0 * median, 100.0 * worst)
}

fn data(name: &str) -> String {
    std::fs::read_to_string(repository(&format!("tests/data/{name}"))).unwrap()
}

fn rows(name: &str) -> impl Iterator<Item = Row> {
    csv::Reader::from_reader(std::io::Cursor::new(data(name))).into_deserialize().map(Result::unwrap)
}
