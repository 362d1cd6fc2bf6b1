//! The parameters and the tensors that an optimizer file can name, for one weight.

use backend::error::{Error, Result};
use backend::tensor::{Tensor, count_elements};
use isa::ElementType::{self, F32};

use super::format::holds;
use crate::graph::{Graph, Scalar};
use crate::optimizers::{Factor, Hyperparameter, Settings};
use crate::program_file::node::FileNode;
use crate::program_file::tensors::element_type;
use crate::syntax::{Term, Value, evaluate, parse};

pub(super) const WEIGHT: &str = "w";
pub(super) const GRADIENT: &str = "g";

/// The parameters that describe the weight, in the order in which [`describe`] gives them.
pub(super) const OF_THE_WEIGHT: [&str; 8] =
    ["rank", "elements", "rows", "columns", "fan_out", "fan_in", "weight_type", "state_type"];

/// A parameter that is a tensor stands for the tensor's name, which begins with this.
const SCHEDULED: &str = "scheduled ";

/// Turns an expression of scheduled hyperparameters into a tensor, given a label that stands for it alone.
pub(super) type Hoist<'a> = &'a mut dyn FnMut(&mut Graph, &str, Factor) -> Result<Option<Scalar>>;

/// Gives the file's parameters their values.
pub(super) fn bind(
    graph: &mut Graph,
    root: FileNode,
    settings: &Settings,
    weight: &Tensor,
    hoist: Hoist,
) -> Result<()> {
    let give = |name: &str, value| root.loader.bindings.given.borrow_mut().push((name.to_owned(), value));
    let schedule = |graph: &mut Graph, name: &str, tensor: &Tensor| {
        graph.show_as(&format!("{SCHEDULED}{name}"), tensor.with_shape(&[]));
        give(name, Value::Text(format!("{SCHEDULED}{name}")));
    };
    OF_THE_WEIGHT.iter().zip(describe(weight, settings)).for_each(|(name, value)| give(name, value));

    let mut scheduled: Vec<(&str, Tensor)> = Vec::new();
    for (member, _) in root.members_of("hyperparameters")? {
        let name = member.key.as_str();
        match settings.optional(name) {
            Some(Scalar::Constant(number)) => give(name, Value::Float(number)),
            Some(Scalar::Tensor(home)) => {
                let widened = || Factor::Computed { expr: settings.factor(name).expr(), home: home.clone() };
                let wide = if home.ty == F32 { None } else { hoist(graph, name, widened())? };
                schedule(graph, name, if let Some(Scalar::Tensor(wide)) = &wide { wide } else { &home });
                scheduled.push((name, home));
            }
            None => give(name, Value::Bool(settings.is(name, Hyperparameter::Flag(true)))),
        }
    }

    // Where nothing can be computed, these scalars have no value.
    let mut unknown: Vec<&str> = Vec::new();
    for (name, scalar, term) in scalars_in_order(root)? {
        let Some(term) = term else {
            give(name, scalar.value("a number")?.into_owned());
            continue;
        };
        let names = term.names();
        if names.iter().any(|name| unknown.contains(name)) {
            unknown.push(name);
            continue;
        }
        let Some((_, home)) = scheduled.iter().find(|(other, _)| names.contains(other)).cloned() else {
            match evaluate(&term, root.loader) {
                // An empty weight is never updated, and its extents would divide by zero.
                Err(_) if weight.elements() == 0 => give(name, Value::Integer(0)),
                value => give(name, value.map_err(|error| scalar.json.blame_within(error))?),
            }
            continue;
        };
        let is_shared = names.iter().all(|name| settings.values.contains_key(*name));
        let label = if is_shared {
            name.to_owned()
        } else {
            format!("{name} for {} {:?}", weight.ty, weight.shape())
        };
        let factor = Factor::Computed { expr: scalar.expression(graph)?, home: home.clone() };
        let Some(Scalar::Tensor(tensor)) = hoist(graph, &label, factor)? else {
            unknown.push(name);
            continue;
        };
        schedule(graph, name, &tensor);
        scheduled.push((name, home));
    }
    Ok(())
}

/// Each comes after those that it names, since a program that writes JSON may sort its keys. A number has no term.
fn scalars_in_order(root: FileNode<'_>) -> Result<Vec<(&str, FileNode<'_>, Option<Term>)>> {
    let (mut waiting, mut ordered) = (Vec::new(), Vec::new());
    for (member, scalar) in root.members_of("scalars")? {
        let term =
            scalar.json.as_text().map(parse).transpose().map_err(|error| scalar.json.blame_within(error))?;
        waiting.push((member.key.as_str(), scalar, term));
    }
    while let Some(&(first, scalar, _)) = waiting.first() {
        let is_waiting = |name: &str| waiting.iter().any(|other| other.0 == name);
        let ready =
            waiting.iter().position(|(_, _, term)| !term.iter().flat_map(Term::names).any(is_waiting));
        let circle = || {
            Error::invalid(format!("the scalars that `{first}` needs are defined in a circle"))
                .with_help("write one of them in terms of the hyperparameters alone")
        };
        ordered.push(waiting.remove(scalar.blame(ready.ok_or_else(circle))?));
    }
    Ok(ordered)
}

fn describe(weight: &Tensor, settings: &Settings) -> [Value; OF_THE_WEIGHT.len()] {
    let shape = weight.shape();
    let whole = |count: usize| Value::Integer(count as i128);
    let extent = |extent: Option<&usize>| whole(extent.copied().unwrap_or(1));
    let named = |ty: ElementType| Value::Text(ty.name().to_owned());
    [
        whole(shape.len()),
        Value::Integer(weight.elements().into()),
        extent(shape.iter().nth_back(1)),
        extent(shape.last()),
        extent(shape.first()),
        whole(shape.iter().skip(1).fold(1, |all, &extent| extent.saturating_mul(all))),
        named(weight.ty),
        named(settings.state_type(weight)),
    ]
}

/// Says what to do where a tensor has met arithmetic that takes only numbers.
pub(super) fn explain_scheduled(error: Error) -> Error {
    if !error.message().contains(&format!("found \"{SCHEDULED}")) {
        return error;
    }
    error.with_help("it is a tensor in this run, so it can be used only as `$name`; to compute with it, declare the result under `scalars`")
}

/// One of the file's `state` or `tensors`.
pub(super) struct Declared<'a> {
    pub name: &'a str,
    pub node: FileNode<'a>,
    pub ty: Option<ElementType>,
    pub shape: Option<Vec<usize>>,
}

/// Those of a table that this weight has.
pub(super) fn declared<'a>(graph: &Graph, root: FileNode<'a>, table: &str) -> Result<Vec<Declared<'a>>> {
    let mut all = Vec::new();
    for (member, node) in root.members_of(table)? {
        if node.or("when", true, |when| holds(graph, when))? {
            let shape = node.optional("shape", |shape| {
                let extents = match shape.json.as_text() {
                    Some(_) => shape.view(graph)?.shape().to_vec(),
                    None => shape.wholes()?,
                };
                shape.blame(count_elements(&extents)).map(|_| extents)
            })?;
            all.push(Declared { name: &member.key, node, ty: node.optional("type", element_type)?, shape });
        }
    }
    Ok(all)
}
