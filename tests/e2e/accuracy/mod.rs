//! Writes `docs/accuracy.md`: every published figure that a program can rebuild, beside its prediction.

mod bounds;
mod layers;
mod programs;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use traces::text::grouped;
use vertices::cost::table::{Errors, Table};

use self::bounds::{FAMILIES, Family, LAYERS, MATMUL_TOTALS};
use self::layers::Layer;
use self::programs::{Reading, Rebuilt, Role};
use crate::support::{repository, summary, total_cycles};

const COMMAND: &str = "BLESS=1 cargo test --test e2e accuracy";

/// The families whose figures the README repeats.
const IN_THE_README: [&str; 6] = [
    "library_checks",
    "kernels_checks",
    "exchange_checks",
    "matmul_loop_checks",
    "attention_checks",
    "matmul_shaped",
];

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
    total: u64,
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
    for each in &compared {
        let is_bounded = match each.rebuilt.role {
            Role::Bound => each.predicted <= each.published,
            _ => FAMILIES.iter().any(|family| each.is_in(family)),
        };
        assert!(is_bounded, "{} is above its upper bound, or in no family", each.row.id);
    }

    let mut page = include_str!("page.md").replace("{command}", COMMAND).replace("{left_out}\n", &left_out);
    let matmuls = compared.iter().filter(|each| each.rebuilt.section == "matmul");
    let totals = Errors::of(matmuls.map(|each| each.total as f64 / each.published as f64 - 1.0)).unwrap();
    MATMUL_TOTALS.assert_within_bounds(totals);
    page = page.replace("{matmul_totals}", &cells(totals));
    page = with_layers(page);
    let mut headlines = Vec::new();
    for family in FAMILIES {
        let (chips, errors) = chips_and_errors(family, &compared);
        family.assert_within_bounds(errors);
        let cells = format!("{chips} | {}", cells(errors));
        let section = compared.iter().filter(|each| each.rebuilt.section == family.section);
        page = page.replace(&format!("{{{}}}\n", family.section), &table(section));
        page = page.replace(&format!("{{{}}}", family.name()), &cells);
        if IN_THE_README.contains(&family.name().as_str()) {
            headlines.push(cells);
        }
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

    let readme = std::fs::read_to_string(repository("README.md")).unwrap();
    headlines.retain(|cells| !readme.contains(cells));
    assert!(headlines.is_empty(), "the README's table of errors should say {headlines:#?}");
}

/// Fills in the errors against the vendor's benchmarks of single layers.
fn with_layers(mut page: String) -> String {
    let compared: Vec<(f64, Layer)> =
        rows::<Layer>("conv-model-runs.csv").map(|layer| (layer.error(), layer)).collect();
    for family in LAYERS {
        let of_kind = compared.iter().filter(|(_, layer)| layer.kind == family.section);
        let errors = Errors::of(of_kind.map(|&(error, _)| error)).unwrap();
        family.assert_within_bounds(errors);
        page = page.replace(&format!("{{{}}}", family.name()), &cells(errors));
    }
    let mut classes: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
    compared.iter().for_each(|(error, layer)| classes.entry(layer.class()).or_default().push(*error));
    let line = |(class, errors): (&str, Vec<f64>)| {
        let too_fast = errors.iter().filter(|&&error| error < 0.0).count();
        format!("| {class} | {} | {too_fast} |\n", cells(Errors::of(errors.into_iter()).unwrap()))
    };
    page.replace("{layers}\n", &classes.into_iter().map(line).collect::<String>())
}

/// The chips that a family's rows are of, and the errors of those rows.
fn chips_and_errors(family: &Family, compared: &[Comparison]) -> (String, Errors) {
    if family.section.ends_with("-cycles") {
        let table = Table::price(&isa::Target::default(), &data(&format!("{}.csv", family.section))).unwrap();
        return ("Mk2".to_owned(), table.errors().unwrap());
    }
    let rows = compared.iter().filter(|each| each.is_in(family));
    let chips: BTreeSet<&str> = rows.clone().map(|each| each.row.target.as_str()).collect();
    (Vec::from_iter(chips).join(", "), Errors::of(rows.map(Comparison::error)).unwrap())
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
            Reading::WithoutSyncs => total_cycles(&run) - run["cycles"]["sync"].as_u64().unwrap(),
            Reading::Exchange => run["cycles"]["exchange"].as_u64().unwrap(),
            Reading::Multiply => {
                let steps = run["steps"].as_array().unwrap().iter();
                steps.max_by_key(|step| step["flops"].as_u64()).unwrap()["cycles"].as_u64().unwrap()
            }
        };
        Self { row, rebuilt, published: published.round() as u64, predicted, total: total_cycles(&run) }
    }

    fn is_in(&self, family: &Family) -> bool {
        self.rebuilt.section == family.section
            && match self.rebuilt.role {
                Role::Calibration | Role::Choice => family.shaped_the_model,
                Role::Check => !family.shaped_the_model,
                Role::Bound => false,
            }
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

fn rows<R: DeserializeOwned>(name: &str) -> impl Iterator<Item = R> {
    csv::Reader::from_reader(std::io::Cursor::new(data(name))).into_deserialize().map(Result::unwrap)
}
