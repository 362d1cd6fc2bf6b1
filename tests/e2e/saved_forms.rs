//! Text files as people and spreadsheets save them, and text on its way back to a spreadsheet.

use crate::support::Folder;

const PROGRAM: &str = r#"{"format": 1, "tensors": {"x": {"type": "f32", "shape": [1000000]}},
"program": [{"op": "repeat", "count": 1000000, "body": [{"op": "map", "out": "x", "expr": "x + 1"},
{"op": "execute", "vertices": [{"tile": 0, "kernel": "rpt 1000000 { load | fadd }"}]}]}]}
"#;
const TARGET: &str = "{\"base\": \"bow\",\n\"sync_cycles\": 1000000}\n";
const TABLE: &str = "vertex,op,types,in_place,regions\nunary_1d,sqrt,f32,false,1000000\nfill,,f16,false,32\n";

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

fn forms(clean: &str, comment: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let texts = [
        clean.replace('\n', "\r"),
        format!("{comment} a note, with a comma\n{clean}"),
        clean.replace("1000000", "1e6"),
        clean.replace("1000000", "1.00E+06"),
        clean.replace('\n', "\n\n"),
        marked.clone(),
    ];
    let wide = [utf16(&marked, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes)];
    texts.into_iter().map(String::into_bytes).chain(wide).collect()
}

fn printed(arguments: &[&str], file: impl AsRef<[u8]>) -> String {
    Folder::new().write("file.json", file).ipusim(arguments).succeeds().stdout
}

#[test]
fn programs_and_targets_read_alike_in_every_form() {
    let run = ["run", "file.json", "--json", "--timing-only"];
    for (arguments, clean) in [(&run[..], PROGRAM), (&["targets", "file.json"], TARGET)] {
        let expected = printed(arguments, clean);
        forms(clean, "//").into_iter().for_each(|form| assert_eq!(printed(arguments, form), expected));
    }
}

#[test]
fn tables_read_alike_in_every_form() {
    let predicted = |file: Vec<u8>| {
        let table = printed(&["cost", "file.json"], file);
        table.lines().map(|line| line.rsplit(',').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let expected = predicted(TABLE.into());
    assert_eq!(expected.len(), 3);
    let exports = [
        TABLE.replace(',', ";"),
        format!("Our vertices;;\n;;\n{}", TABLE.replace(',', ";")),
        TABLE.replace("vertex,op", "Vertex,OP"),
    ];
    for form in forms(TABLE, "#").into_iter().chain(exports.map(String::into_bytes)) {
        assert_eq!(predicted(form), expected);
    }
}

#[test]
fn an_encoding_that_would_be_a_guess_is_named() {
    let latin = [b"// caf\xe9\n", PROGRAM.as_bytes()].concat();
    for (file, mention) in [(utf16(PROGRAM, u16::to_le_bytes), "UTF-16"), (latin, "from line 1")] {
        Folder::new()
            .write("p.json", file)
            .ipusim(&["run", "p.json"])
            .fails(2, &["`p.json`", mention, "UTF-8"]);
    }
}

#[test]
fn no_cell_of_a_sweep_or_a_table_is_a_formula() {
    let folder = Folder::new();
    folder.write("=p.json", r#"{"format": 1, "params": {"@t": 0, "t": 0}, "program": [{"op": "$t"}]}"#);
    folder.write("t.csv", "vertex,types,regions,+note\nfill,f32,32,=A1\n");
    let sweep = ["sweep", "=p.json", "--vary", "@t=-1,-inf", "--vary", "t==1+1,+A1,a;=B1,sync"];
    for (arguments, quoted) in [(&sweep[..], "'=p.json:1"), (&["cost", "t.csv"], "'=A1")] {
        let table = folder.ipusim(arguments).succeeds().stdout;
        assert!(table.contains(quoted), "{table}");
        for cell in table.split([',', ';', '\n']).map(|cell| cell.trim_start_matches(['"', ' '])) {
            assert!(cell == "-1" || !cell.starts_with(['=', '+', '-', '@']), "{cell}");
        }
    }
}
