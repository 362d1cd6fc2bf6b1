//! Runs the `ipusim` binary as a user would, in a scratch folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;

/// A scratch folder, in which commands run and relative paths start.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Makes any folders on the way.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    /// Writes a program file, adding its `format`.
    pub fn write_program(&self, name: &str, program: &Value) -> &Self {
        let mut program = program.clone();
        program["format"] = 1.into();
        self.write(name, format!("{program:#}"))
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ipusim"));
        command.args(arguments).current_dir(self.0.path()).env_remove("RUST_LOG");
        command
    }

    pub fn ipusim(&self, arguments: &[&str]) -> Outcome {
        self.command(arguments).output().unwrap().into()
    }

    /// Runs a command whose arguments have no spaces in them.
    pub fn line(&self, line: &str) -> Outcome {
        self.ipusim(&Vec::from_iter(line.split_whitespace()))
    }

    /// Checks that a command is refused with each of these words, and that it changes no file.
    #[track_caller]
    pub fn refuses(&self, line: &str, mentions: &[&str]) {
        let before = self.contents();
        let outcome = self.line(line);
        assert_eq!(outcome.code, 2, "{line}: {}", outcome.stderr);
        outcome.fails(2, mentions);
        assert!(self.contents() == before, "`{line}` changed a file");
    }

    /// Every file in it, at any depth.
    pub fn contents(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let paths = WalkDir::new(self.0.path()).into_iter().map(|entry| entry.unwrap().into_path());
        paths.map(|path| (path.clone(), std::fs::read(path).ok())).collect()
    }
}

/// How a command ended, other than by a panic or a signal.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stderr.contains("panicked at"), "{stderr}");
        Self { code: output.status.code().unwrap_or_else(|| panic!("killed: {stderr}")), stdout, stderr }
    }
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.code, 0, "{}", self.stderr);
        self
    }

    /// Checks the exit code, and that stderr has each of these.
    #[track_caller]
    pub fn fails(self, code: i32, mentions: &[&str]) -> Self {
        assert_eq!(self.code, code, "{}", self.stderr);
        for mention in mentions {
            assert!(self.stderr.contains(mention), "no {mention:?} in:\n{}", self.stderr);
        }
        self
    }

    /// Checks the exit code, and that stdout has each of these.
    #[track_caller]
    pub fn prints(self, code: i32, mentions: &[&str]) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        for mention in mentions {
            assert!(self.stdout.contains(mention), "no {mention:?} in:\n{}", self.stdout);
        }
        self
    }

    /// All of stdout, as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}: {self:#?}"))
    }
}

/// Runs `ipusim run --json` on a program, which needs no `format`.
pub fn attempt(program: &Value, flags: &[&str]) -> Outcome {
    both_ways(Folder::new().write_program("p.json", program), &[&["run", "p.json", "--json"], flags].concat())
}

/// A run with values is made tile by tile too, so that a wrong plan shows as other values.
fn both_ways(folder: &Folder, arguments: &[&str]) -> Outcome {
    let outcome = folder.ipusim(arguments);
    if outcome.code == 0 && outcome.json()["outputs"].as_object().is_some_and(|outputs| !outputs.is_empty()) {
        let on_tiles = folder.ipusim(&[arguments, &["--tile-by-tile"]].concat()).succeeds().json();
        assert_eq!(outcome.json(), on_tiles, "it differs tile by tile");
    }
    outcome
}

/// The summary of a program that must run.
#[track_caller]
pub fn summary(program: &Value, flags: &[&str]) -> Value {
    attempt(program, flags).succeeds().json()
}

/// A path from the repository's root.
pub fn repository(path: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path).to_str().unwrap().to_owned()
}

/// The summary of `examples/NAME.json`.
#[track_caller]
pub fn example(name: &str, flags: &[&str]) -> Value {
    let path = repository(&format!("examples/{name}.json"));
    both_ways(&Folder::new(), &[&["run", &path, "--json"], flags].concat()).succeeds().json()
}

pub fn total_cycles(summary: &Value) -> u64 {
    summary["cycles"]["total"].as_u64().unwrap()
}

/// An output's elements, with booleans as 0 and 1.
#[track_caller]
pub fn values(summary: &Value, output: &str) -> Vec<f64> {
    let number = |value: &Value| match value {
        Value::String(word) => word.parse().unwrap(),
        Value::Bool(truth) => f64::from(*truth),
        _ => value.as_f64().unwrap(),
    };
    let values = summary["outputs"][output]["values"].as_array();
    values.unwrap_or_else(|| panic!("no values of `{output}`")).iter().map(number).collect()
}

/// Each value must be within `tolerance * (1 + |expected|)`.
#[track_caller]
pub fn assert_close(got: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(got.len(), expected.len());
    for (position, (got, expected)) in got.iter().zip(expected).enumerate() {
        let close = (got - expected).abs() <= tolerance * (1.0 + expected.abs());
        assert!(close || got == expected, "element {position} is {got}, not {expected}");
    }
}
