//! PopLibs' counted loops.

use backend::array::{decode, encode, wrap};
use backend::error::{Error, Result};
use backend::program::{Action, Counter, LoopIndex, ProgramNode, walk};
use backend::tensor::Tensor;
use isa::ElementType::{Bool, I32, U32};
use vertices::cost::Work;
use vertices::formula::Binary;

use super::expr::Expr;
use crate::graph::{Graph, Mapping};

impl Graph {
    /// Runs the body for each index from `begin` up to `end`. The index is a `u32` on tile 0, which the
    /// body is given, and can also find by the name `index`.
    pub fn counted_loop(
        &mut self,
        begin: u32,
        end: u32,
        step: u32,
        index: Option<&str>,
        body: impl FnOnce(&mut Graph, &Tensor) -> Result<()>,
    ) -> Result<()> {
        self.op("counted_loop", |graph| {
            if step == 0 {
                return Err(Error::invalid("a `step` of 0 never reaches `end`")
                    .with_help("give a step of 1 or more")
                    .at("step"));
            } else if begin >= end {
                return Err(Error::invalid(format!("`begin` ({begin}) must be less than `end` ({end})"))
                    .with_help("for a loop that may make no trips, use `repeat` or `counted_for_loop`")
                    .at("end"));
            }
            index.map_or(Ok(()), |name| graph.check_unused(name)).map_err(|error| error.at("index"))?;
            let counter = graph.temporary(index.unwrap_or("loop index"), U32, &[], Mapping::Tile(0))?;
            graph.bookkeeping("set_index", |graph| graph.set(&counter, begin, Work::Copy(U32)))?;
            let mut is_regular = true;
            let body = graph.trip(|graph| {
                let visible = graph.indices.len();
                graph.indices.extend(index.map(|_| counter.clone()));
                let built = body(graph, &counter);
                graph.indices.truncate(visible);
                built?;
                is_regular = !graph.writes_either(&graph.block.nodes, &counter, &counter);
                graph.bookkeeping("next_index", |graph| {
                    graph.evaluate(&counter, Expr::from(&counter) + f64::from(step))
                })
            })?;
            let index = Some(LoopIndex { var: counter.var, first: begin, step, is_regular });
            graph.block.nodes.push(ProgramNode::Repeat {
                count: (end - begin).div_ceil(step).into(),
                index,
                body,
            });
            Ok(())
        })
    }

    /// Runs the body with `count` going from `initial` by `step` until it *equals* `limit`. The body may change
    /// either. Without a `count`, one is made on tile 0.
    pub fn counted_for_loop(
        &mut self,
        count: Option<&Tensor>,
        initial: i64,
        limit: &Tensor,
        step: i64,
        body: impl FnOnce(&mut Graph, &Tensor) -> Result<()>,
    ) -> Result<()> {
        self.op("counted_for_loop", |graph| {
            let count = graph.check_counter(count, initial, limit, step)?;
            let going = graph.temporary("loop predicate", Bool, &[], Mapping::Tile(0))?;
            let (ty, before) = (count.ty, wrap(count.ty, initial - step));
            graph.bookkeeping("set_count", |graph| graph.set(&count, before, Work::Copy(ty)))?;

            let stepped = graph.lower_map(
                &count,
                &(Expr::from(&count) + decode(ty, wrap(ty, step))),
                Work::ForLoopCounter,
            )?;
            let tested = graph.lower_map(
                &going,
                &Expr::from(&count).binary(Binary::NotEqual, limit),
                Work::ForLoopCounter,
            )?;
            let finished = graph.lower_map(&count, &limit.into(), Work::ForLoopCounter)?;
            let (advance, finish) = graph.with_context(
                |context| context.bookkeeping = true,
                |graph| {
                    (graph.add_step(Action::Map(vec![stepped])), graph.add_step(Action::Map(vec![finished])))
                },
            );
            let counter = |graph: &mut Graph| {
                // One vertex on tile 0 does both, so the step is charged with the test.
                graph.block.nodes.push(ProgramNode::Free(vec![ProgramNode::Step(advance)]));
                graph.bookkeeping("counter", |graph| graph.emit_map(tested))
            };
            let test = graph.test(counter, &going)?;
            let body = graph.capture(|graph| body(graph, &count))?;

            let fixed = count.var != limit.var && !graph.writes_either(&body, &count, limit);
            let (initial, step) = (wrap(ty, initial), wrap(ty, step));
            let counter = fixed.then(|| Counter { initial, step, limit: limit.clone(), advance, finish });
            graph.push_while(test, &going, true, body, counter);
            Ok(())
        })
    }

    fn check_counter(
        &mut self,
        count: Option<&Tensor>,
        initial: i64,
        limit: &Tensor,
        step: i64,
    ) -> Result<Tensor> {
        self.check_single("limit", limit)?;
        if !matches!(limit.ty, I32 | U32) {
            return Err(Error::invalid(format!("a loop counts in i32 or u32, not in {}", limit.ty))
                .with_help(format!("change the type of `{}`", limit.name))
                .at("limit"));
        } else if encode(limit.ty, initial as f64).is_none() {
            return Err(Error::invalid(format!("`initial` is {initial}, which {} cannot hold", limit.ty))
                .at("initial"));
        } else if step.unsigned_abs() > u32::MAX.into() {
            return Err(Error::invalid(format!("a `step` of {step} does not fit in 32 bits")).at("step"));
        }
        let Some(count) = count else { return self.temporary("loop count", limit.ty, &[], Mapping::Tile(0)) };
        self.check_single("count", count)?;
        count.check_type_of("count", limit)?;
        Ok(count.clone())
    }

    fn bookkeeping(&mut self, label: &str, lower: impl FnOnce(&mut Graph) -> Result<()>) -> Result<()> {
        self.with_context(|context| context.bookkeeping = true, |graph| graph.op(label, lower))
    }

    fn writes_either(&self, nodes: &[ProgramNode], a: &Tensor, b: &Tensor) -> bool {
        let mut writes = false;
        walk(nodes, &mut |node| {
            if let ProgramNode::Step(step) = *node {
                self.steps[step]
                    .action
                    .for_each_operand(|t, written| writes |= written && (t.var == a.var || t.var == b.var));
            }
        });
        writes
    }
}
