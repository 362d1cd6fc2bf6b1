//! Finds a model's file, and decodes its outline.

use std::fs::File;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use prost::Message;

use super::inputs::{declared_axes, symbol};
use super::mapped::map;
use super::proto::{FunctionProto, GraphProto, ModelProto, damaged, standard_opset};
use crate::error::{ModelError, Result};

const OLDEST_OPSET: i64 = 7;
/// A later opset may give an op another meaning.
const NEWEST_OPSET: i64 = 29;

#[derive(Debug)]
pub struct OnnxFile {
    pub path: PathBuf,
    pub(super) graph: GraphProto,
    pub(super) functions: Vec<FunctionProto>,
    pub(super) opset: i64,
}

impl OnnxFile {
    /// The model's file, given that file or a folder that holds it.
    pub fn locate(path: &Path) -> Result<PathBuf> {
        if !path.is_dir() {
            return Ok(path.to_owned());
        }
        let mut candidates = ["model.onnx", "onnx/model.onnx"].into_iter().map(|name| path.join(name));
        candidates.find(|file| file.exists()).ok_or_else(|| {
            ModelError::invalid(format!("`{}` has no `model.onnx` and no `onnx/model.onnx`", path.display()))
                .with_help("name the ONNX file itself, or export the model to ONNX first")
        })
    }

    pub fn open(path: &Path) -> Result<Self> {
        let bytes = File::open(path).and_then(|file| map(&file));
        Self::from_bytes(path, bytes.map_err(|cause| ModelError::unreadable(path, &cause))?)
    }

    /// `path` is what errors call it, and where its external data is looked for.
    pub fn from_bytes(path: &Path, bytes: Bytes) -> Result<Self> {
        Self::decode(path, bytes).map_err(|error| error.within(format_args!("`{}`", path.display())))
    }

    fn decode(path: &Path, bytes: Bytes) -> Result<Self> {
        if bytes.starts_with(b"version https://git-lfs") {
            return Err(ModelError::invalid("this is a Git LFS pointer, and not the model")
                .with_help("fetch the model with `git lfs pull`"));
        }
        let ModelProto { graph, opset_import, functions } = ModelProto::decode(bytes).map_err(damaged)?;
        let graph = graph.ok_or_else(|| damaged("it has no graph"))?;
        let of_functions = || functions.iter().find_map(|function| standard_opset(&function.opset_import));
        let opset = match standard_opset(&opset_import).or_else(of_functions) {
            Some(opset) => opset,
            None if opset_import.is_empty() => return Err(damaged("it names no opset")),
            None => NEWEST_OPSET,
        };
        if !(OLDEST_OPSET..=NEWEST_OPSET).contains(&opset) {
            return Err(ModelError::invalid(format!(
                "its opset is {opset}, and ipusim reads {OLDEST_OPSET} to {NEWEST_OPSET}"
            ))
            .with_help("export it again, or convert it with `onnx.version_converter`"));
        }
        Ok(Self { path: path.to_owned(), graph, functions, opset })
    }

    /// The names of its inputs' symbolic axes, each as often as it appears.
    pub fn dimension_names(&self) -> impl Iterator<Item = &str> {
        self.graph.input.iter().flat_map(|input| declared_axes(input).unwrap_or_default()).filter_map(symbol)
    }

    /// Where the paths of its external data start. A link to the file is not followed, as in a hub's cache.
    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }
}
