//! Small `.safetensors` files, written and read here without the simulator's help.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// One tensor as a file holds it.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub dtype: String,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Stored {
    pub fn new(dtype: &str, shape: &[usize], bytes: &[u8]) -> Self {
        Self { dtype: dtype.into(), shape: shape.into(), bytes: bytes.into() }
    }

    pub fn numbers(&self) -> Vec<f64> {
        match &*self.dtype {
            "F16" => {
                self.bytes.as_chunks().0.iter().map(|&bits| half::f16::from_le_bytes(bits).into()).collect()
            }
            "F32" => self.bytes.as_chunks().0.iter().map(|&bits| f32::from_le_bytes(bits).into()).collect(),
            _ => self.bytes.as_chunks().0.iter().map(|&bits| u32::from_le_bytes(bits).into()).collect(),
        }
    }

    pub fn floats(values: &[f32]) -> Self {
        Self::new("F32", &[values.len()], &Vec::from_iter(values.iter().flat_map(|x| x.to_le_bytes())))
    }
}

pub fn encoded(tensors: &[(&str, Stored)], metadata: Value) -> Vec<u8> {
    let (mut header, mut body) = (json!({"__metadata__": metadata}), Vec::new());
    for (name, Stored { dtype, shape, bytes }) in tensors {
        let offsets = [body.len(), body.len() + bytes.len()];
        header[*name] = json!({"dtype": dtype, "shape": shape, "data_offsets": offsets});
        body.extend_from_slice(bytes);
    }
    let header = header.to_string().into_bytes();
    [&(header.len() as u64).to_le_bytes()[..], &header, &body].concat()
}

/// A file in which each of these tensors is two `f32` of this value.
pub fn pairs_of(value: f32, names: &[&str]) -> Vec<u8> {
    encoded(&Vec::from_iter(names.iter().map(|&name| (name, Stored::floats(&[value; 2])))), json!({}))
}

/// A file's tensors and its metadata.
pub fn decoded(file: &[u8]) -> (BTreeMap<String, Stored>, Value) {
    let (length, rest) = file.split_first_chunk().unwrap();
    let (header, body) = rest.split_at(u64::from_le_bytes(*length) as usize);
    let mut header: BTreeMap<String, Value> = serde_json::from_slice(header).unwrap();
    let metadata = header.remove("__metadata__").unwrap_or_default();
    let numbers = |list: &Value| serde_json::from_value::<Vec<usize>>(list.clone()).unwrap();
    let tensors = header.into_iter().map(|(name, entry)| {
        let (offsets, dtype) = (numbers(&entry["data_offsets"]), entry["dtype"].as_str().unwrap());
        (name, Stored::new(dtype, &numbers(&entry["shape"]), &body[offsets[0]..offsets[1]]))
    });
    (tensors.collect(), metadata)
}
