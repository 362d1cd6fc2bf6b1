//! Says how far off the simulator was on the measured runs that are most like a model's.

use isa::Target;
use model::ir::{Model, Op};

/// Each row's kind, task and error in percent. The test that writes `docs/model-accuracy.md` writes it too.
const ERRORS: &str = include_str!("measured-errors.csv");
/// Every measured model ran on a chip with this many tiles, a Mk2.
const MEASURED_TILES: u32 = 1472;

pub(super) fn trust(model: &Model, trains: bool, chip: &Target) -> String {
    let kind = kind_of(model).filter(|_| chip.tiles() == MEASURED_TILES).unwrap_or_default();
    let task = if trains { "training" } else { "inference" };
    let prefix = format!("{kind},{task},");
    let errors =
        Vec::from_iter(ERRORS.lines().filter_map(|row| row.strip_prefix(&prefix)?.parse::<f64>().ok()));
    if errors.is_empty() {
        return "no model like this one has been measured on such a chip".to_owned();
    }
    let (least, most) = (
        errors.iter().copied().fold(f64::INFINITY, f64::min),
        errors.iter().copied().fold(f64::NEG_INFINITY, f64::max),
    );
    format!(
        "on {} measured runs of {kind} {task}, the predicted rate was off by {least:+.0}% to {most:+.0}%",
        errors.len()
    )
}

/// The measured model whose work is of the same sort, if any is.
fn kind_of(model: &Model) -> Option<&'static str> {
    let flops = |is_matmul: bool| -> f64 {
        let nodes = model.nodes.iter().filter(|node| matches!(node.op, Op::MatMul) == is_matmul);
        nodes.map(|node| model.flops(node)).sum()
    };
    // A classifier's softmax is over a matrix, and attention's has an axis for the queries too.
    let attends = model
        .nodes
        .iter()
        .any(|node| matches!(node.op, Op::Softmax { .. }) && model.type_of(node.inputs[0]).rank() > 2);
    if flops(false) > flops(true) { Some("ResNet-50") } else { attends.then_some("BERT") }
}
