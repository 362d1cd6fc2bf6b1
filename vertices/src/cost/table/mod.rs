//! Prices a CSV table of single vertices in the vendor's terms, and compares it with its `cycles` column.

mod error;
mod row;
mod vertex;

pub use error::TableError;
use isa::{Pipeline, Target};
use row::Row;

use super::tile::{Terms, Tile};

/// A table that has been priced.
#[derive(Clone, Debug)]
pub struct Table {
    header: Vec<String>,
    pub rows: Vec<PricedRow>,
}

#[derive(Clone, Debug)]
pub struct PricedRow {
    cells: Vec<String>,
    /// The `vertex` column, or `amp` and its types.
    pub family: String,
    pub predicted: u64,
    /// The `cycles` column, where it is filled.
    pub reference: Option<u64>,
}

/// How far a set of predictions is from its references. Errors are fractions of the reference.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Errors {
    pub rows: usize,
    pub median: f64,
    pub worst: f64,
    /// The share of the rows that are within 10%.
    pub close: f64,
}

const VERTEX_COLUMNS: [&str; 3] = ["vertex", "types", "regions"];
const AMP_COLUMNS: [&str; 5] = ["m", "k", "n", "input_type", "partials_type"];

/// These start with `#`, but a row that starts with one is broken, and must not be skipped as a comment.
const SPREADSHEET_ERRORS: [&str; 7] = ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"];

impl Table {
    /// Takes commas, semicolons or tabs, and skips blank lines, `#` comments and whatever is above the header.
    pub fn price(target: &Target, text: &str) -> Result<Self, TableError> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let (header, records) = [b',', b';', b'\t']
            .into_iter()
            .find_map(|delimiter| read(&text, delimiter))
            .ok_or_else(|| {
                let help = format!(
                    "name the columns {} (and op, in_place, extra), or {}",
                    VERTEX_COLUMNS.join(", "),
                    AMP_COLUMNS.join(", ")
                );
                TableError { line: 1, message: "the table has no header".to_owned(), help }
            })?;
        let names: Vec<String> = header.cells.iter().map(|cell| column_name(cell)).collect();
        if let Some((_, name)) =
            names.iter().enumerate().find(|(at, name)| !name.is_empty() && names[..*at].contains(name))
        {
            let message = format!("two columns are named `{name}`");
            return Err(TableError { line: header.line, message, help: "remove or rename one".to_owned() });
        }
        let is_amp = !has_all(&names, &VERTEX_COLUMNS);
        let tile = Tile::new(Pipeline::new(target), Terms::Vendor);
        let mut rows = Vec::new();
        for Record { line, mut cells } in records {
            let row = Row::new(line, &names, &cells)?;
            let (family, predicted) =
                if is_amp { vertex::price_amp(&tile, &row)? } else { vertex::price(&tile, &row)? };
            if predicted == u64::MAX {
                return Err(
                    row.error("this vertex takes more cycles than 64 bits can count", "make it smaller")
                );
            }
            let reference = row.optional_count("cycles")?;
            cells.resize(names.len(), String::new());
            rows.push(PricedRow { cells, family, predicted, reference });
        }
        Ok(Self { header: header.cells, rows })
    }

    /// The header and the rows, with a `predicted` column at the end in place of any that they had.
    pub fn records(&self) -> Vec<Vec<String>> {
        let record = |cells: &[String], last: String| {
            let kept = cells.iter().zip(&self.header).filter(|(_, name)| column_name(name) != "predicted");
            kept.map(|(cell, _)| cell.clone()).chain([last]).collect()
        };
        let rows = self.rows.iter().map(|row| record(&row.cells, row.predicted.to_string()));
        [record(&self.header, "predicted".to_owned())].into_iter().chain(rows).collect()
    }

    /// Returns the errors of each family that has references, in order of first appearance.
    pub fn errors_by_family(&self) -> Vec<(&str, Errors)> {
        let mut families: Vec<&str> = Vec::new();
        for row in &self.rows {
            if !families.contains(&row.family.as_str()) {
                families.push(&row.family);
            }
        }
        let of = |family| Some((family, errors(self.rows.iter().filter(|row| row.family == family))?));
        families.into_iter().filter_map(of).collect()
    }

    pub fn errors(&self) -> Option<Errors> {
        errors(self.rows.iter())
    }
}

fn errors<'r>(rows: impl Iterator<Item = &'r PricedRow>) -> Option<Errors> {
    Errors::of(
        rows.filter_map(|row| {
            Some(row.predicted.abs_diff(row.reference?) as f64 / row.reference?.max(1) as f64)
        }),
    )
}

impl Errors {
    /// Sums up signed or unsigned relative errors. `None` if there are none.
    pub fn of(relative: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut sorted: Vec<f64> = relative.into_iter().map(f64::abs).collect();
        sorted.sort_by(f64::total_cmp);
        let (rows, worst) = (sorted.len(), *sorted.last()?);
        let close = sorted.partition_point(|&error| error <= 0.1) as f64 / rows as f64;
        Some(Self { rows, median: sorted[(rows - 1) / 2].midpoint(sorted[rows / 2]), worst, close })
    }
}

struct Record {
    line: usize,
    cells: Vec<String>,
}

/// The header and the rows below it, if this delimiter gives a header.
fn read(text: &str, delimiter: u8) -> Option<(Record, Vec<Record>)> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    let (mut line, mut counted) = (1, 0);
    let records = builder.from_reader(text.as_bytes()).into_records().map_while(Result::ok).map(|record| {
        // The reader places a record before the blank lines that lead up to it.
        let after_last = record.position().map_or(counted, |position| position.byte() as usize);
        let start = text.len() - text[after_last..].trim_start_matches('\n').len();
        line += text[counted..start].matches('\n').count();
        counted = start;
        Record { line, cells: record.iter().map(|cell| cell.trim().to_owned()).collect() }
    });
    let is_header = |record: &Record| {
        let names: Vec<String> = record.cells.iter().map(|cell| column_name(cell)).collect();
        has_all(&names, &VERTEX_COLUMNS) || has_all(&names, &AMP_COLUMNS)
    };
    let is_comment = |cell: &str| cell.starts_with('#') && !SPREADSHEET_ERRORS.contains(&cell);
    let has_data =
        |record: &Record| record.cells.iter().any(|cell| !cell.is_empty()) && !is_comment(&record.cells[0]);
    let mut records = records.filter(has_data);
    let header = records.find(is_header)?;
    Some((header, records.collect()))
}

fn column_name(cell: &str) -> String {
    cell.to_lowercase().replace(' ', "_")
}

fn has_all(names: &[String], wanted: &[&str]) -> bool {
    wanted.iter().all(|column| names.iter().any(|name| name == column))
}
