//! The `tensors` key: types, shapes, mappings and initial values.

use backend::error::{Error, Result};
use backend::program::Init;
use backend::tensor::Tensor;
use isa::ElementType;
use rustc_hash::{FxHashMap, FxHashSet};

use super::form::{Form, Key, OPERAND, optional, required};
use super::node::FileNode;
use crate::file::json::{Content, Member};
use crate::graph::{Graph, Mapping};
use crate::syntax::Operands;

pub(super) const TYPE: Key = required(
    "type",
    Form::Choice(|| ElementType::ALL.iter().map(|ty| ty.name()).collect()),
    "The type of the elements, such as `f32`",
);
pub(super) const SHAPE: Key =
    optional("shape", Form::List(&Form::Integer), "The extent of each axis; a scalar by default");
pub(super) const MAPPING: Form =
    Form::Either(&[Form::Choice(|| NAMED_MAPPINGS.to_vec()), Form::OneOf(MAPPINGS)]);

pub(super) const KEYS: &[Key] = &[
    TYPE,
    SHAPE,
    optional(
        "init",
        Form::Either(&[Form::Number, Form::Bool, Form::Elements, Form::OneOf(GENERATORS)]),
        "A number, a row-major list or a generator; zero by default",
    ),
    optional("mapping", MAPPING, "Where the elements go; `linear` by default"),
];

const SEED: Key = optional("seed", Form::Integer, "0 by default");

const GENERATORS: &[Key] = &[
    optional(
        "normal",
        Form::Object(&[
            optional("mean", Form::Number, "0 by default"),
            optional("std", Form::Number, "1 by default"),
            SEED,
        ]),
        "Random values with a normal distribution",
    ),
    optional(
        "uniform",
        Form::Object(&[
            optional("low", Form::Number, "0 by default"),
            optional("high", Form::Number, "1 by default"),
            SEED,
        ]),
        "Random values from `low` up to `high`",
    ),
    optional(
        "iota",
        Form::Object(&[
            optional("start", Form::Number, "0 by default"),
            optional("step", Form::Number, "1 by default"),
        ]),
        "Evenly spaced values",
    ),
];

const NAMED_MAPPINGS: &[&str] = &["linear", "linear_next", "auto", "host", "remote"];

const MAPPINGS: &[Key] = &[
    optional(
        "linear",
        Form::Object(&[optional("first_tile", Form::Integer, "0 by default")]),
        "Spread from a tile on, wrapping round the chip",
    ),
    optional("tile", Form::Integer, "All on this tile"),
    optional("tiles", Form::Tuple(2), "Spread over `[first, end]`, which leaves out `end`"),
    optional("grid", Form::List(&Form::Integer), "So many blocks along each axis, one a tile"),
    optional(
        "intervals",
        Form::List(&Form::Tuple(3)),
        "`[tile, begin, end]` for ranges of the flattened elements",
    ),
    optional("like", OPERAND, "As this tensor or view"),
];

/// Declares the tensors in the file's order, except that one mapped `like` a later one waits for it.
pub(super) fn declare(graph: &mut Graph, root: FileNode) -> Result<()> {
    let all: Vec<(&Member, FileNode)> = root.members_of("tensors")?.collect();
    let names: FxHashSet<&str> = all.iter().map(|(member, _)| member.key.as_str()).collect();
    let mut waiting: FxHashMap<String, Vec<(&Member, FileNode)>> = FxHashMap::default();
    for &(member, tensor) in &all {
        let like = model(tensor).and_then(|like| like.json.as_text());
        let like = like
            .and_then(|text| Operands::new(graph, root.loader).root_name(text, &|name| names.contains(name)));
        if let Some(later) = like.filter(|name| !graph.has_tensor(name)) {
            waiting.entry(later).or_default().push((member, tensor));
            continue;
        }
        let mut ready = vec![(member, tensor)];
        while let Some((member, tensor)) = ready.pop() {
            declare_one(graph, member, tensor)?;
            ready.extend(waiting.remove(&member.key).into_iter().flatten().rev());
        }
    }
    let Some((member, tensor)) = all.iter().find(|(member, _)| !graph.has_tensor(&member.key)) else {
        return Ok(());
    };
    let circle = Error::invalid(format!("following `like` from `{}` goes round in a circle", member.key));
    model(*tensor)
        .unwrap_or(*tensor)
        .blame(Err(circle.with_help("give one of these tensors a mapping of its own")))
}

fn model(tensor: FileNode) -> Option<FileNode> {
    tensor.get("mapping")?.get("like")
}

fn declare_one(graph: &mut Graph, member: &Member, tensor: FileNode) -> Result<()> {
    let declared = declare_with(graph, member, tensor, Mapping::Linear, Graph::add_tensor)?;
    match tensor.get("init") {
        Some(node) => node.blame(graph.init(&member.key, init(node, declared.shape())?)),
        None => Ok(()),
    }
}

/// Reads a type, a shape and a mapping, and has `add` declare a tensor or an argument with them.
pub(super) fn declare_with(
    graph: &mut Graph,
    member: &Member,
    tensor: FileNode,
    default: Mapping,
    add: fn(&mut Graph, &str, ElementType, &[usize], Mapping) -> Result<Tensor>,
) -> Result<Tensor> {
    let ty = element_type(tensor.at("type"))?;
    let shape = tensor.or("shape", Vec::new(), FileNode::wholes)?;
    let mapping = match tensor.loader.program.remapped.iter().find(|(name, _)| *name == member.key) {
        Some((_, chosen)) => chosen.clone(),
        None => tensor.or("mapping", default, |node| mapping(graph, node))?,
    };
    add(graph, &member.key, ty, &shape, mapping).map_err(|error| match error.field() {
        Some(field) if tensor.get(field).is_some() => tensor.json.blame(error),
        _ => member.blame(error),
    })
}

pub(super) fn element_type(node: FileNode) -> Result<ElementType> {
    let name = node.text()?;
    let unknown = || Error::unknown("type", &name, ElementType::ALL.iter().map(|ty| ty.name()));
    // NumPy's and Poplar's names are too far from ours to be found by their spelling.
    let short = match name.as_str() {
        "float" => "f32".to_owned(),
        "half" => "f16".to_owned(),
        _ => name.replace("float", "f").replace("uint", "u").replace("int", "i"),
    };
    node.blame(match ElementType::from_name(&short) {
        Some(ty) if short == name => Ok(ty),
        Some(ty) => Err(unknown().with_help(format!("did you mean `{ty}`?"))),
        None => Err(unknown()),
    })
}

fn mapping(graph: &Graph, node: FileNode) -> Result<Mapping> {
    let Some((kind, value)) = chosen(node, MAPPINGS) else {
        return match node.text()?.as_str() {
            "linear" => Ok(Mapping::Linear),
            "linear_next" => Ok(Mapping::LinearNext),
            "auto" => Ok(Mapping::Auto),
            "host" => Ok(Mapping::Host),
            "remote" => Ok(Mapping::Remote),
            other => node.blame(Err(Error::unknown("mapping", other, NAMED_MAPPINGS))),
        };
    };
    Ok(match kind {
        "linear" => Mapping::LinearFrom(value.or("first_tile", 0, FileNode::whole)?),
        "tile" => Mapping::Tile(value.whole()?),
        "tiles" => Mapping::Tiles(value.range()?),
        "grid" => Mapping::Grid(value.wholes()?),
        "intervals" => Mapping::Intervals(value.each(|interval| {
            let parts: Vec<FileNode> = interval.items()?.collect();
            Ok((parts[0].whole()?, parts[1].whole()?..parts[2].whole()?))
        })?),
        _ => Mapping::Like(value.view(graph)?),
    })
}

/// The one key of an object that is one of several kinds.
fn chosen<'a>(node: FileNode<'a>, kinds: &[Key]) -> Option<(&'static str, FileNode<'a>)> {
    kinds.iter().find_map(|kind| Some((kind.name, node.get(kind.name)?)))
}

fn init(node: FileNode, shape: &[usize]) -> Result<Init> {
    let Some((kind, fields)) = chosen(node, GENERATORS) else {
        if node.json.list().is_err() {
            return node.element().map(Init::Constant);
        }
        let mut values = Vec::new();
        return flatten(node, shape, &mut values).map(|()| Init::Values(values));
    };
    let number = |key, default| fields.or(key, default, FileNode::number);
    let seed = fields.or("seed", 0, FileNode::whole)?;
    Ok(match kind {
        "normal" => Init::Normal { mean: number("mean", 0.0)?, std: number("std", 1.0)?, seed },
        "uniform" => Init::Uniform { low: number("low", 0.0)?, high: number("high", 1.0)?, seed },
        _ => Init::Iota { start: number("start", 0.0)?, step: number("step", 1.0)? },
    })
}

/// Nested lists must follow the shape, so that a transposed or ragged one is not taken in silence.
fn flatten(list: FileNode, shape: &[usize], values: &mut Vec<f64>) -> Result<()> {
    let items = list.json.list()?;
    let nested = !shape.is_empty() && items.iter().any(|item| matches!(item.content, Content::List(_)));
    let (expected, what) = match nested {
        true => (shape[0], "lists"),
        false => (shape.iter().fold(1, |count: usize, &extent| count.saturating_mul(extent)), "values"),
    };
    if items.len() != expected {
        let error =
            Error::invalid(format!("the shape {shape:?} calls for {expected} {what}, not {}", items.len()));
        return list.blame(Err(error));
    }
    list.items()?.try_for_each(|item| match nested {
        true => flatten(item, &shape[1..], values),
        false => item.element().map(|value| values.push(value)),
    })
}
