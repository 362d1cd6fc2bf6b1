//! `Einsum`, as views, sums and matrix products, from left to right.

use rustc_hash::FxHashMap;

use super::table::OpTable;
use super::table::Translation::One;
use crate::error::{ModelError, Result, ensure};
use crate::ir::{Op, Reduction, Span, Term, ValueId, count_elements};
use crate::onnx::context::{Context, required};

pub(super) const OPS: OpTable = &[("Einsum", One(einsum))];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Label {
    /// One of the axes that `...` stands for, counted from the last.
    Dotted(std::cmp::Reverse<usize>),
    Letter(char),
}

/// A value, with a label for each of its axes.
struct Labelled {
    value: ValueId,
    labels: Vec<Label>,
}

fn einsum(cx: &mut Context) -> Result<ValueId> {
    let equation =
        String::from_utf8_lossy(&required(cx.attribute("equation"), "equation")?.s).replace(' ', "");
    let inputs = cx.all_inputs()?;
    let ranks = Vec::from_iter(inputs.iter().map(|&input| cx.rank(input)));
    let (labels, result) = parse(&equation, &ranks).ok_or_else(|| {
        ModelError::invalid(format!("its equation `{equation}` does not suit inputs with {ranks:?} axes"))
    })?;

    let mut extents = FxHashMap::default();
    for (&input, labels) in inputs.iter().zip(&labels) {
        for (&label, extent) in labels.iter().zip(cx.shape(input)) {
            let known = extents.entry(label).or_insert(1);
            ensure!(
                *known == 1 || extent == 1 || *known == extent,
                "in `{equation}`, one axis has the extents {known} and {extent}"
            );
            *known = if extent == 1 { *known } else { extent };
        }
    }
    let mut product: Option<Labelled> = None;
    for (number, &value) in inputs.iter().enumerate() {
        let later = [&labels[number + 1..].concat()[..], &result].concat();
        let value =
            cx.broadcast(value, &Vec::from_iter(labels[number].iter().map(|label| extents[label])))?;
        let operand = diagonals(cx, Labelled { value, labels: labels[number].clone() })?;
        let shared = product.iter().flat_map(|product| product.labels.clone());
        let operand = sum_all_but(cx, operand, &Vec::from_iter(shared.chain(later.clone())))?;
        product = Some(match product {
            Some(product) => contract(cx, &product, &operand, &later)?,
            None => operand,
        });
    }
    arranged(cx, &required(product, "input")?, &result)
}

/// The labels of each input, and those of the result.
fn parse(equation: &str, ranks: &[usize]) -> Option<(Vec<Vec<Label>>, Vec<Label>)> {
    let (left, right) =
        equation.split_once("->").map_or((equation, None), |(left, right)| (left, Some(right)));
    let terms = Vec::from_iter(left.split(','));
    let dotted = |(term, rank): (&&str, &usize)| rank.saturating_sub(term.replace("...", "").len());
    let inputs = terms
        .iter()
        .zip(ranks)
        .map(|pair| labels_of(pair.0, dotted(pair)).filter(|labels| labels.len() == *pair.1));
    let inputs = inputs.collect::<Option<Vec<_>>>().filter(|_| terms.len() == ranks.len())?;
    let mut all = inputs.concat();
    all.sort_unstable();
    let result = match right {
        Some(term) => labels_of(term, terms.iter().zip(ranks).map(dotted).max()?)?,
        None => {
            let is_kept = |same: &&[Label]| same.len() == 1 || matches!(same[0], Label::Dotted(_));
            all.chunk_by(PartialEq::eq).filter(is_kept).map(|same| same[0]).collect()
        }
    };
    let is_valid = |(axis, label): (usize, &Label)| all.contains(label) && !result[..axis].contains(label);
    result.iter().enumerate().all(is_valid).then_some((inputs, result))
}

fn labels_of(term: &str, dotted: usize) -> Option<Vec<Label>> {
    let letters = |text: &str| {
        text.chars().map(|c| c.is_ascii_alphabetic().then_some(Label::Letter(c))).collect::<Option<Vec<_>>>()
    };
    let Some((before, after)) = term.split_once("...") else { return letters(term) };
    let dots = (0..dotted).rev().map(|from_last| Label::Dotted(std::cmp::Reverse(from_last)));
    Some(letters(before)?.into_iter().chain(dots).chain(letters(after)?).collect())
}

/// Leaves one axis for each label.
fn diagonals(cx: &mut Context, Labelled { mut value, mut labels }: Labelled) -> Result<Labelled> {
    while let Some(second) = (0..labels.len()).find(|&axis| labels[..axis].contains(&labels[axis])) {
        let first = labels.iter().position(|&label| label == labels[second]).unwrap_or(0);
        let order = Vec::from_iter(
            (0..labels.len()).filter(|axis| ![first, second].contains(axis)).chain([first, second]),
        );
        labels = order[..order.len() - 1].iter().map(|&axis| labels[axis]).collect();
        value = cx.permute(value, &order)?;
        let (shape, last) = (cx.shape(value), labels.len() - 1);
        value = cx.reshape(value, &[&shape[..last], &[shape[last] * shape[last]]].concat())?;
        value =
            cx.slice_axis(value, last, Span { start: 0, len: shape[last], step: shape[last] as isize + 1 })?;
    }
    Ok(Labelled { value, labels })
}

fn sum_all_but(
    cx: &mut Context,
    Labelled { value, mut labels }: Labelled,
    kept: &[Label],
) -> Result<Labelled> {
    let axes = Vec::from_iter((0..labels.len()).filter(|&axis| !kept.contains(&labels[axis])));
    let sums = cx.reduce(value, Reduction::Sum, &axes)?;
    labels.retain(|label| kept.contains(label));
    Ok(Labelled { value: cx.squeeze(sums, &axes)?, labels })
}

/// `labels` are the operand's own, in another order.
fn arranged(cx: &mut Context, operand: &Labelled, labels: &[Label]) -> Result<ValueId> {
    let order = labels.iter().filter_map(|label| operand.labels.iter().position(|own| own == label));
    cx.permute(operand.value, &Vec::from_iter(order))
}

/// The product of two operands, summed over the labels that they share and that are not `kept`.
fn contract(cx: &mut Context, a: &Labelled, b: &Labelled, kept: &[Label]) -> Result<Labelled> {
    let (shared, rows): (Vec<Label>, Vec<Label>) =
        a.labels.iter().partition(|label| b.labels.contains(label));
    let (batch, summed): (Vec<Label>, Vec<Label>) = shared.iter().partition(|label| kept.contains(label));
    let columns = Vec::from_iter(b.labels.iter().copied().filter(|label| !shared.contains(label)));
    let mut as_matrices = |operand: &Labelled, groups: [&[Label]; 3]| {
        let ordered = arranged(cx, operand, &groups.concat())?;
        let mut extents = cx.shape(ordered).into_iter();
        let extents = groups.map(|group| Vec::from_iter(extents.by_ref().take(group.len())));
        Ok((cx.reshape(ordered, &extents.each_ref().map(|group| group.iter().product()))?, extents))
    };
    let (left, [batch_shape, rows_shape, _]) = as_matrices(a, [&batch, &rows, &summed])?;
    let (right, [.., columns_shape]) = as_matrices(b, [&batch, &summed, &columns])?;
    let shape = [batch_shape, rows_shape, columns_shape].concat();
    count_elements(&shape)?;
    let product = if summed.is_empty() {
        cx.map(Term::from(left) * right)?
    } else {
        cx.apply(Op::MatMul, &[left, right])?
    };
    Ok(Labelled { value: cx.reshape(product, &shape)?, labels: [batch, rows, columns].concat() })
}
