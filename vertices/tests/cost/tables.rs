//! `cost`'s tables.

use ipusim_vertices::cost::table::Table;
use isa::Target;

const VERTICES: &str = include_str!("../../../tests/data/vertex-cycles.csv");
const AMP: &str = include_str!("../../../tests/data/amp-cycles.csv");
const HEADER: &str = "vertex,op,types,in_place,regions,extra,cycles\n";

fn price(text: &str) -> Table {
    Table::price(&Target::default(), text).unwrap()
}

#[test]
fn every_row_is_the_vendors_but_for_the_one_approximate_formula() {
    for text in [VERTICES, AMP] {
        let table = price(text);
        assert_eq!(table.rows.len(), text.lines().count() - 1);
        for (row, line) in table.rows.iter().zip(text.lines().skip(1)) {
            let reference = row.reference.unwrap();
            let allowed = if line.starts_with("ax_plus_by_1d,add,f16 f16 f32") { reference / 100 } else { 0 };
            assert!(row.predicted.abs_diff(reference) <= allowed, "{line}: {}", row.predicted);
        }
    }
}

#[test]
fn the_cycles_column_is_never_read_for_a_prediction() {
    let table = price(&format!("{HEADER}fill,,f32,false,32,,\n# a comment\nfill,,f32,false,3.2E+01,,468\n"));
    assert_eq!(table.rows.iter().map(|row| row.predicted).collect::<Vec<_>>(), [234, 234]);
    let errors = table.errors().unwrap();
    assert_eq!((errors.rows, errors.median, errors.close), (1, 0.5, 0.0));
}

#[test]
fn a_spreadsheets_export_reads_like_the_plain_file() {
    let export = "\u{feff}My vertices;;\r\n;;\r\nVertex;Types;In place;Regions;Note;Predicted\r\nFill;F32;FALSE;32,0;=A1;7\r\n";
    assert_eq!(
        price(export).records(),
        [
            ["Vertex", "Types", "In place", "Regions", "Note", "predicted"],
            ["Fill", "F32", "FALSE", "32,0", "=A1", "234"]
        ]
    );
}

#[test]
fn each_delimiter_takes_comments_and_blank_rows() {
    for delimiter in [",", ";", "\t"] {
        let text = "vertex,types,in_place,regions\r#TODO: more rows\r,,,\rfill,f32,0,32.00\r"
            .replace(',', delimiter);
        assert_eq!(price(&text).rows.iter().map(|row| row.predicted).collect::<Vec<_>>(), [234]);
    }
}

#[test]
fn a_bad_row_is_named_by_its_line() {
    for (row, message, help) in [
        ("unary1d,sqrt,f32,false,7,,", "unknown vertex `unary1d`", "`unary_1d`"),
        ("unary_1d,sqrt,i32,false,7,,", "does not take i32", "`types`"),
        ("unary_1d,sqrt,f32,false,7 8,,", "2 regions", "one length"),
        ("unary_1d,sqrt,f32,false,1.000,,", "`1.000`", "whole number"),
        ("multi_update_add,add,f32,true,8,,", "needs `offsets`", "offsets=N"),
        ("fill,,f32,false,7,,n/a", "`n/a`", "whole number"),
        ("#REF!,,f32,false,7,,", "unknown vertex", "fill"),
        ("cast_1d,,f32,false,7,,", "takes 2", "f32 f32"),
        ("dynamic_slice,,f32,false,7,slice=2,", "`slice=2`", "slices=N"),
    ] {
        let error = Table::price(&Target::default(), &format!("{HEADER}\n\n{row}\n")).unwrap_err();
        assert!(error.line == 4 && error.message.contains(message) && error.help.contains(help), "{error:?}");
    }
}

#[test]
fn the_largest_sizes_never_wrap() {
    let huge = u64::MAX.to_string();
    for text in [VERTICES, AMP] {
        let enlarge = |line: &str| {
            let mut cells: Vec<&str> = line.split(',').collect();
            if cells.len() == 7 {
                cells[4] = &huge
            } else {
                cells[..3].fill(&huge)
            }
            cells.join(",")
        };
        for row in text.lines().skip(1).filter(|line| !line.starts_with("for_loop")).map(enlarge) {
            match Table::price(&Target::default(), &format!("{}\n{row}", text.lines().next().unwrap())) {
                Ok(table) => {
                    assert!((u64::MAX / 16 + 1..u64::MAX).contains(&table.rows[0].predicted), "{row}")
                }
                Err(error) => assert!(error.message.contains("64 bits"), "{row}: {error}"),
            }
        }
    }
}
