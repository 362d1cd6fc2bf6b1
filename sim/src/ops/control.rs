//! Poplar's control programs.

use backend::array::encode;
use backend::error::{Error, Result};
use backend::program::{Action, Counter, ProgramNode, While};
use backend::tensor::Tensor;

use crate::graph::Graph;

/// Anything that appends ops to a graph.
pub(super) trait BuildOps: FnOnce(&mut Graph) -> Result<()> {}
impl<F: FnOnce(&mut Graph) -> Result<()>> BuildOps for F {}

impl Graph {
    /// Groups ops under one name.
    pub fn sequence(&mut self, body: impl FnOnce(&mut Graph) -> Result<()>) -> Result<()> {
        self.op("sequence", body)
    }

    /// Runs the body `count` times. Each tile counts for itself, so this needs no sync.
    pub fn repeat(&mut self, count: u64, body: impl FnOnce(&mut Graph) -> Result<()>) -> Result<()> {
        self.op("repeat", |graph| {
            let body = graph.trip(body)?;
            graph.block.nodes.push(ProgramNode::Repeat { count, index: None, body });
            Ok(())
        })
    }

    /// The nodes of one trip of a loop that counts for itself.
    pub(super) fn trip(&mut self, body: impl BuildOps) -> Result<Vec<ProgramNode>> {
        self.capture(|graph| body(graph).map(|()| graph.emit(Action::LoopTrip)))
    }

    /// Runs `cond`, and while the predicate is then true, `body` and `cond` again.
    pub fn repeat_while_true(
        &mut self,
        cond: impl FnOnce(&mut Graph) -> Result<()>,
        predicate: &Tensor,
        body: impl FnOnce(&mut Graph) -> Result<()>,
    ) -> Result<()> {
        self.op("repeat_while_true", |graph| graph.emit_while(cond, predicate, true, body))
    }

    /// Runs `cond`, and while the predicate is then false, `body` and `cond` again.
    pub fn repeat_while_false(
        &mut self,
        cond: impl FnOnce(&mut Graph) -> Result<()>,
        predicate: &Tensor,
        body: impl FnOnce(&mut Graph) -> Result<()>,
    ) -> Result<()> {
        self.op("repeat_while_false", |graph| graph.emit_while(cond, predicate, false, body))
    }

    fn emit_while(
        &mut self,
        cond: impl BuildOps,
        predicate: &Tensor,
        expected: bool,
        body: impl BuildOps,
    ) -> Result<()> {
        let test = self.test(cond, predicate)?;
        let body = self.capture(body)?;
        self.push_while(test, predicate, expected, body, None);
        Ok(())
    }

    pub(super) fn test(&mut self, cond: impl BuildOps, predicate: &Tensor) -> Result<Vec<ProgramNode>> {
        self.capture(|graph| cond(graph).and_then(|()| graph.decide("predicate", predicate)))
    }

    pub(super) fn push_while(
        &mut self,
        test: Vec<ProgramNode>,
        predicate: &Tensor,
        expected: bool,
        body: Vec<ProgramNode>,
        counter: Option<Counter>,
    ) {
        let looping = While { test, predicate: predicate.clone(), expected, body, counter };
        self.block.nodes.push(ProgramNode::While(Box::new(looping)));
    }

    /// Runs `then` if the predicate is not zero, and `otherwise` if it is.
    pub fn if_else(
        &mut self,
        predicate: &Tensor,
        then: impl FnOnce(&mut Graph) -> Result<()>,
        otherwise: impl FnOnce(&mut Graph) -> Result<()>,
    ) -> Result<()> {
        self.op("if", |graph| {
            graph.decide("predicate", predicate)?;
            let (then, otherwise) = (graph.capture(then)?, graph.capture(otherwise)?);
            let arms = vec![otherwise, then];
            graph.block.nodes.push(ProgramNode::Switch { control: predicate.clone(), cases: vec![0], arms });
            Ok(())
        })
    }

    /// Runs the arm of the case that `control` equals. `arm` builds each: it is given
    /// the case's place in `cases`, and last `None` for the default.
    pub fn switch(
        &mut self,
        control: &Tensor,
        cases: &[i64],
        mut arm: impl FnMut(&mut Graph, Option<usize>) -> Result<()>,
    ) -> Result<()> {
        self.op("switch", |graph| {
            graph.decide("control", control)?;
            let mut seen = std::collections::BTreeSet::new();
            for &case in cases {
                if encode(control.ty, case as f64).is_none() {
                    return Err(
                        Error::invalid(format!("{} can never be {case}", control.describe())).at("cases")
                    );
                } else if !seen.insert(case) {
                    return Err(Error::invalid(format!("the case {case} is given twice")).at("cases"));
                }
            }
            let places = (0..cases.len()).map(Some).chain([None]);
            let arms = places.map(|place| graph.capture(|graph| arm(graph, place))).collect::<Result<_>>()?;
            graph.block.nodes.push(ProgramNode::Switch {
                control: control.clone(),
                cases: cases.to_vec(),
                arms,
            });
            Ok(())
        })
    }

    fn decide(&mut self, field: &str, predicate: &Tensor) -> Result<()> {
        self.check_single(field, predicate)?;
        if predicate.ty.is_float() {
            return Err(Error::invalid(format!(
                "`{field}` must be bool or an integer, but is {}",
                predicate.describe()
            ))
            .with_help("compare it in a `map` first, as in `x > 0`")
            .at(field));
        }
        self.fix_layout(predicate.var);
        self.emit(Action::Decide(Box::new(predicate.clone())));
        Ok(())
    }
}
