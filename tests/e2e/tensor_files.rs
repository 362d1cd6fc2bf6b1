//! Inputs and outputs in files that are written here byte by byte. `tests/python` has NumPy's own.

use serde_json::{Value, json};

use crate::support::{Folder, Outcome, values};

fn npy(description: &str, fortran: bool, shape: &str, elements: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{description}', 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), elements].concat()
}

fn safetensors(name: &str, dtype: &str, shape: &[u64], elements: &[u8]) -> Vec<u8> {
    let header =
        json!({name: {"dtype": dtype, "shape": shape, "data_offsets": [0, elements.len()]}}).to_string();
    [&(header.len() as u64).to_le_bytes()[..], header.as_bytes(), elements].concat()
}

/// A folder with a program that has `x`, of this type and shape [2, 3], and a scalar `y`.
fn folder(ty: &str) -> Folder {
    let folder = Folder::new();
    let tensors = json!({"x": {"type": ty, "shape": [2, 3]}, "y": {"type": "f16", "init": 7}});
    folder.write_program("p.json", &json!({"tensors": tensors, "program": [], "outputs": ["x", "y"]}));
    folder
}

fn run(folder: &Folder, flags: &[&str]) -> Outcome {
    folder.ipusim(&[&["run", "p.json", "--json"], flags].concat())
}

fn read(ty: &str, file: Vec<u8>) -> Outcome {
    run(folder(ty).write("file", file), &["--input", "x=file"])
}

#[test]
fn other_types_and_orders_are_converted() {
    let counting = [1u8, 2, 3, 4, 5, 6];
    let by_columns = [1i64, 4, 2, 5, 3, 6];
    let brain = counting.map(|n| ((f32::from(n).to_bits() >> 16) as u16).to_le_bytes());
    for ty in ["f32", "f16", "i8", "u32"] {
        for file in [
            npy("|u1", false, "(2, 3)", &counting),
            npy("<f4", false, "(2, 3)", counting.map(|n| f32::from(n).to_le_bytes()).as_flattened()),
            npy(">f8", false, "(2L, 3L)", counting.map(|n| f64::from(n).to_be_bytes()).as_flattened()),
            npy(">i8", true, "(2, 3)", by_columns.map(i64::to_be_bytes).as_flattened()),
            // NumPy passes over whatever follows the elements.
            npy("|u1", false, "(2, 3)", &[&counting[..], b"more"].concat()),
            safetensors("any", "BF16", &[2, 3], brain.as_flattened()),
        ] {
            assert_eq!(values(&read(ty, file).succeeds().json(), "x"), counting.map(f64::from));
        }
    }
}

#[test]
fn a_value_that_does_not_fit_is_named() {
    for (ty, value, shown) in
        [("f16", 7e4, "70000"), ("u8", -1.0, "-1"), ("i32", 0.5, "0.5"), ("bool", 2.0, "2")]
    {
        let elements = [0.0, value, 0.0, 0.0, 0.0, 0.0].map(f32::to_le_bytes);
        let message = format!("element [1, 0] of `file` is {shown}, which does not fit in {ty}");
        read(ty, npy("<f4", true, "(2, 3)", elements.as_flattened())).fails(2, &[&message]);
    }
}

#[test]
fn a_file_that_lies_is_refused() {
    let entry = |dtype| json!({"dtype": dtype, "shape": [2, 3], "data_offsets": [0, 24]});
    let twice = format!(r#"{{"x": {}, "x": {}}}"#, entry("I32"), entry("F32"));
    for (file, mention) in [
        (npy("<f4", false, "(3, 2)", &[0; 24]), "shape [3, 2]"),
        (npy("<c8", false, "(2, 3)", &[0; 48]), "`<c8`"),
        (npy("<f4", false, "(4611686018427387904, 4)", &[]), "cut short"),
        (npy("<f4", false, "(2, 3)", &[0; 23]), "cut short"),
        ([safetensors("x", "F32", &[2, 3], &[0; 24]), vec![0; 4]].concat(), "its header accounts for"),
        ([&(twice.len() as u64).to_le_bytes(), twice.as_bytes(), &[0; 24]].concat(), "duplicate key"),
        (npy("<f4", false, "(-2, 3)", &[]), "header is damaged"),
        (safetensors("x", "F32", &[2, 3], &[0; 20]), "header is damaged"),
        (safetensors("x", "F32", &[1 << 62, 4], &[]), "header is damaged"),
        (b"\xff\xff\xff\xff\0\0\0\0{}".to_vec(), "cut short"),
        (b"version https://git-lfs".to_vec(), "Git LFS"),
        (b"1,2,3\n4,5,6\n".to_vec(), "does not start as"),
    ] {
        read("f32", file).fails(2, &["`file`", mention]);
    }
}

#[test]
fn outputs_read_back_and_have_the_same_bytes_each_time() {
    let folder = folder("i16");
    folder.write("x.npy", npy("|i1", false, "(2, 3)", &[1, 2, 3, 4, 5, 0xff]));
    for name in ["o.npz", "o.safetensors"] {
        let first = run(&folder, &["--input", "x=x.npy", "--output", name]).succeeds().json();
        let bytes = folder.read(name);
        let again = run(&folder, &["--input", name, "--output", name]).succeeds().json();
        assert_eq!(values(&again, "x"), [1.0, 2.0, 3.0, 4.0, 5.0, -1.0]);
        assert_eq!((again, folder.read(name)), (first, bytes));
    }
}

#[test]
fn no_cut_or_changed_byte_makes_a_panic_or_a_silent_misreading() {
    let folder = folder("f32");
    let load = |name: &str| -> ipusim::Result<Value> {
        let mut program = ipusim::Program::load(folder.path("p.json"))?;
        program.set("target.tiles", 4)?;
        program.inputs_from(folder.path(name))?;
        Ok(program.run(&ipusim::RunOptions::default().threads(1))?.summary_json()["outputs"].clone())
    };
    for name in ["o.npz", "o.safetensors"] {
        run(&folder, &["--output", name]).succeeds();
        let (whole, expected) = (folder.read(name), load(name).unwrap());
        for at in 0..whole.len() {
            folder.write("cut", &whole[..at]);
            assert!(load("cut").is_err(), "{name} cut at {at}");
            let mut changed = whole.clone();
            changed[at] ^= 0x41;
            folder.write("changed", changed);
            // Only an archive has checksums.
            assert!(load("changed").map_or(true, |got| got == expected) || name != "o.npz", "byte {at}");
        }
    }
}

#[test]
fn a_name_that_matches_no_tensor_needs_partial_input() {
    let folder = folder("f32");
    folder.write("model/a.safetensors", safetensors("x", "U8", &[2, 3], &[9; 6]));
    folder.write("model/b.safetensors", safetensors("extra", "U8", &[], &[1]));
    run(&folder, &["--input", "model"]).fails(2, &["`extra`", "b.safetensors", "--partial-input"]);
    let summary = run(&folder, &["--input", "model", "--partial-input"]).succeeds().json();
    assert_eq!((values(&summary, "x"), values(&summary, "y")), (vec![9.0; 6], vec![7.0]));
    assert_eq!(summary["warnings"], json!([]));
    run(&folder, &["--input", "model/b.safetensors", "--partial-input"]).fails(2, &["nor does any other"]);
}

#[test]
fn an_index_picks_a_folders_shards() {
    let folder = folder("f32");
    folder.write("model/1.safetensors", safetensors("x", "U8", &[2, 3], &[9; 6]));
    folder.write("model/2.safetensors", safetensors("y", "U8", &[1], &[2]));
    folder.write("model/old.safetensors", safetensors("y", "U8", &[], &[3]));
    run(&folder, &["--input", "model"]).fails(2, &["`y` is in", "old.safetensors"]);

    let with_index = |y: &str| {
        let index = json!({"metadata": {}, "weight_map": {"x": "1.safetensors", "y": y}});
        run(folder.write("model/model.safetensors.index.json", index.to_string()), &["--input", "model"])
    };
    assert_eq!(values(&with_index("2.safetensors").succeeds().json(), "y"), [2.0]);
    with_index("3.safetensors").fails(2, &["3.safetensors", "index.json:1:"]);
    with_index("1.safetensors").fails(2, &["has no tensor `y`"]);
}
