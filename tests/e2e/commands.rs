//! `run`, `sweep` and `schema`: their flags, their output and how they fail.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Folder, Outcome, attempt, summary, total_cycles, values};

fn doubling() -> Value {
    json!({
        "params": {"n": 1000},
        "tensors": {"x": {"type": "f32", "shape": ["$n"], "mapping": {"tile": 0}, "init": 1}},
        "program": [{"op": "map", "name": "double", "out": "x", "expr": "x * 2"}],
        "outputs": ["x"],
    })
}

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write_program("p.json", &doubling());
    folder
}

#[test]
fn a_run_writes_its_files_and_says_so() {
    let folder = folder();
    let flags =
        ["--output", "o.npz", "--report", "r.html", "--trace", "t.pftrace", "--trace-tiles", "0:2,100"];
    let stdout = folder.ipusim(&[&["run", "p.json"], &flags[..]].concat()).succeeds().stdout;
    for part in ["cycles", "double", "x: f32 [1000] = 2.0, 2.0", "Wrote o.npz, r.html, t.pftrace"] {
        assert!(stdout.contains(part), "{stdout}");
    }
    assert!(["o.npz", "r.html", "t.pftrace"].iter().all(|name| !folder.read(name).is_empty()));
}

#[test]
fn the_summary_has_exact_values_up_to_4096() {
    let program = json!({
        "tensors": {
            "f": {"type": "f32", "shape": [6], "init": [0.1, 1e-45, -0.0, "nan", "inf", "-inf"]},
            "h": {"type": "f16", "init": 0.1},
            "u": {"type": "u32", "init": u32::MAX},
            "b": {"type": "bool", "shape": [2], "init": [true, 0]},
        },
        "program": [],
        "outputs": ["f", "h", "u", "b"],
    });
    let outputs = &summary(&program, &[])["outputs"];
    let floats = json!([f64::from(0.1f32), f64::from(1e-45f32), -0.0, "nan", "inf", "-inf"]);
    assert_eq!(outputs["f"]["values"].to_string(), floats.to_string());
    assert_eq!(outputs["h"], json!({"type": "f16", "shape": [], "values": [1638.0 / 16384.0]}));
    assert_eq!(outputs["u"]["values"], json!([u32::MAX]));
    assert_eq!(outputs["b"]["values"], json!([true, false]));

    assert_eq!(values(&summary(&doubling(), &["--set", "n=4096"]), "x"), [2.0; 4096]);
    assert_eq!(
        summary(&doubling(), &["--set", "n=4097"])["outputs"]["x"],
        json!({"type": "f32", "shape": [4097]})
    );
    assert_eq!(summary(&doubling(), &["--timing-only"])["outputs"], json!({}));
}

#[test]
fn each_failure_has_its_kind_and_exit_code() {
    for (flags, code, kind, mention) in [
        ("--bogus", 2, "invalid", "--bogus"),
        ("--threads 0", 2, "invalid", "--threads"),
        ("--set n", 2, "invalid", "KEY=VALUE"),
        ("--target gc20", 2, "invalid", "did you mean"),
        ("--target missing.json", 2, "io", "missing.json"),
        ("--input x=missing.npy", 2, "io", "missing.npy"),
        ("--output o.csv", 2, "invalid", ".safetensors"),
        ("--output o.npz --timing-only", 2, "invalid", "--timing-only"),
        ("--output nowhere/o.npz --max-cycles 1", 2, "io", "nowhere/o.npz"),
        ("--trace p.json", 2, "invalid", ".pftrace"),
        ("--trace t.pftrace --trace-tiles 0:5000", 2, "invalid", "no tile 1472"),
        ("--trace t.pftrace --trace-window 9:9", 2, "invalid", "empty"),
        ("--trace t.pftrace --trace-window 1e9:2e9", 2, "invalid", "window"),
        ("--set n=1e18", 2, "limit", "p.json:"),
        ("--max-cycles 10", 3, "max_cycles", "10"),
        ("--set n=1e6", 3, "does_not_fit", "tile 0"),
    ] {
        let error = &attempt(&doubling(), &flags.split(' ').collect::<Vec<_>>())
            .fails(code, &[mention])
            .json()["error"];
        assert_eq!(error["kind"], kind, "{flags}");
        assert!(error["message"].as_str().unwrap().contains(mention), "{flags}: {error}");
    }
    assert_eq!(Folder::new().ipusim(&["run", "missing.json"]).fails(2, &["missing.json"]).stdout, "");
}

#[test]
fn a_program_out_of_memory_still_has_its_memory_and_its_report() {
    let folder = folder();
    let outcome = folder.ipusim(&["run", "p.json", "--set", "n=1e6", "--json", "--report", "r.html"]);
    let memory = &outcome.fails(3, &["by tensor"]).json()["memory"];
    assert_eq!(memory["fullest"]["by_tensor"]["x"], 4_000_000);
    assert!(folder.read("r.html").len() > 1000);
    assert_eq!(summary(&doubling(), &["--set", "n=1e6", "--allow-oversize"])["fits"], false);
}

#[test]
fn a_target_file_is_read_and_its_errors_are_placed() {
    let folder = folder();
    folder.write("small.json", "// A corner of the chip\n{\"base\": \"bow\", \"tiles\": 64,}");
    folder.write("bad.json", "{\n\"tiles\": -1}");
    let run = |target| folder.ipusim(&["run", "p.json", "--json", "--target", target]);
    assert_eq!(run("small.json").succeeds().json()["target"]["tiles"], 64);
    run("bad.json").fails(2, &["bad.json:2:10"]);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    for arguments in [
        &["run", "p.json"][..],
        &["schema"],
        &["completions", "zsh"],
        &["--help"],
        &["sweep", "p.json", "--vary", "n=1,2,3"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let folder = folder();
        let output = folder.command(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!(Outcome::from(output).succeeds().stderr, "");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let folder = Folder::new();
    folder.write("ipusim.bash", folder.ipusim(&["completions", "bash"]).succeeds().stdout);
    for (typed, completed) in [("ipusim opt", "optimizer\n"), ("ipusim run --timi", "--timing-only\n")] {
        let script = format!(
            r#"source "$0"; COMP_WORDS=({typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _ipusim ipusim "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        let bash =
            std::process::Command::new("bash").args(["-c", &script]).arg(folder.path("ipusim.bash")).output();
        assert_eq!(Outcome::from(bash.unwrap()).succeeds().stdout, completed);
    }
}

#[test]
fn logs_go_to_stderr_when_asked_for() {
    let folder = folder();
    let output = folder.command(&["run", "p.json", "--json"]).env("RUST_LOG", "info").output().unwrap();
    let outcome = Outcome::from(output).fails(0, &["build", "time.busy"]);
    assert_eq!(outcome.json(), summary(&doubling(), &[]));
}

#[test]
fn a_sweep_has_a_row_for_every_point_even_those_that_fail() {
    let sweep = |threads| {
        let arguments =
            ["--vary", "target=gc200,bow", "--vary", "n=$(max(8, 2000)),1e6,-1", "--threads", threads];
        folder().ipusim(&[&["sweep", "p.json"], &arguments[..]].concat()).succeeds().stdout
    };
    let table = sweep("3");
    assert_eq!(table, sweep("1"));
    let header =
        "target,n,total_cycles,seconds,max_tile_bytes,status,message,compute,exchange,sync,control,host,link";
    assert_eq!(table.lines().next(), Some(header));

    let rows: Vec<_> =
        csv::Reader::from_reader(table.as_bytes()).into_records().map(Result::unwrap).collect();
    let statuses: Vec<&str> = rows.iter().map(|row| &row[5]).collect();
    assert_eq!(statuses, ["ok", "does_not_fit", "invalid"].repeat(2));
    let bow = summary(&doubling(), &["--target", "bow", "--set", "n=2000"]);
    assert_eq!((&rows[3][0], rows[3][2].parse()), ("bow", Ok(total_cycles(&bow))));
    assert_eq!(rows[3][3].parse().ok(), bow["seconds"].as_f64());
    assert!(rows[1][4].parse::<u64>().unwrap() > 4_000_000);
    assert!(rows[2][6].contains("0 or more"));
}

#[test]
fn a_sweep_of_a_wrong_key_prints_nothing() {
    for (vary, mention) in [("m=1,2", "unknown parameter `m`"), ("n=3", "twice"), ("n=", "KEY=A,B,C")] {
        let outcome = folder().ipusim(&["sweep", "p.json", "--vary", "n=1,2", "--vary", vary]);
        assert_eq!(outcome.fails(2, &[mention]).stdout, "");
    }
}

#[test]
fn the_manual_names_every_op_and_key_of_the_schema() {
    fn keys(schema: &Value) -> Vec<&str> {
        let own = schema["properties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        let children = schema
            .as_object()
            .into_iter()
            .flat_map(|all| all.values())
            .chain(schema.as_array().into_iter().flatten());
        own.chain(schema["const"].as_str()).chain(children.flat_map(keys)).collect()
    }
    let schema = Folder::new().ipusim(&["schema"]).succeeds().json();
    let keys = keys(&schema);
    assert!(keys.contains(&"counted_for_loop") && keys.contains(&"first_tile"));
    let pages = std::fs::read_dir(crate::support::repository("docs")).unwrap();
    let manual: String =
        pages.filter_map(|page| std::fs::read_to_string(page.unwrap().path()).ok()).collect();
    for key in keys {
        assert!(manual.contains(&format!("`{key}`")) || manual.contains(&format!("\"{key}\"")), "{key}");
    }
}
