//! Functions: ops whose code is on the chip once, however often they are called.
//!
//! As in PopART, a function works on tensors of its own, its *parameters*. A call copies each argument in if
//! the function needs its old values, and back out if the function writes it.

use std::sync::Arc;

use backend::compile::Liveness;
use backend::error::{Error, Result};
use backend::geometry::union_size;
use backend::ids::VarId;
use backend::limits::CALLED_NODES;
use backend::program::{Action, Callee, ProgramNode, Size, walk};
use backend::tensor::Tensor;
use isa::ElementType;
use rustc_hash::FxHashSet;
use traces::text::counted;

use crate::graph::{Graph, Mapping, OpContext};

/// Ops that are compiled once and run wherever they are [called](Graph::call).
#[derive(Clone, Debug)]
pub struct Function {
    graph: u64,
    callee: Arc<Callee>,
    parameters: Arc<[Parameter]>,
    /// The variables that its ops write. They are listed only if it has parameters.
    written: Arc<FxHashSet<VarId>>,
}

#[derive(Debug)]
struct Parameter {
    tensor: Tensor,
    is_copied_in: bool,
    is_copied_out: bool,
}

impl Function {
    /// The names of its arguments, in the order in which a call gives them.
    pub fn argument_names(&self) -> impl Iterator<Item = &str> {
        self.parameters.iter().map(|parameter| &*parameter.tensor.name)
    }

    fn check_arguments(&self, arguments: &[&Tensor]) -> Result<()> {
        if arguments.len() != self.parameters.len() {
            let (wanted, given) = (counted(self.parameters.len() as u64, "argument"), arguments.len());
            return Err(Error::invalid(format!("the function takes {wanted}, not {given}")));
        }
        for (Parameter { tensor: own, .. }, argument) in self.parameters.iter().zip(arguments) {
            if (own.ty, own.shape()) != (argument.ty, argument.shape()) {
                let (own, argument) = (own.describe(), argument.describe());
                return Err(Error::invalid(format!("the function takes {own}, and is given {argument}"))
                    .with_help("give it a tensor or a view of that type and shape"));
            }
        }
        let results = self.parameters.iter().zip(arguments).filter(|(parameter, _)| parameter.is_copied_out);
        self.check_results(&results.map(|(_, &argument)| argument).collect::<Vec<_>>())
    }

    /// Refuses results whose values would depend on the order in which they are copied out.
    fn check_results(&self, results: &[&Tensor]) -> Result<()> {
        let is_written =
            |var: VarId| self.written.contains(&var) || results.iter().any(|result| result.var == var);
        for (number, result) in results.iter().enumerate() {
            let overlaps = |other: &&Tensor| {
                let is_fixed = result.shifts.is_empty() && other.shifts.is_empty();
                let together = || union_size(&[result.footprint(), other.footprint()].concat());
                other.var == result.var && !(is_fixed && together() == result.elements() + other.elements())
            };
            let problem = if self.written.contains(&result.var) {
                "is an argument that the function writes, and the function also writes it by its own name"
            } else if results[..number].iter().any(overlaps) {
                "is given for two arguments that the function writes"
            } else if result.shifts.iter().any(|shift| is_written(shift.index.var)) {
                "has a run-time index that the call changes"
            } else {
                continue;
            };
            return Err(Error::invalid(format!("`{}` {problem}", result.name))
                .with_help("give that argument a tensor of its own"));
        }
        Ok(())
    }
}

impl Graph {
    /// Builds a function. Its ops run only where it is called, and it may declare [arguments](Graph::argument).
    ///
    /// ```
    /// use ipusim::{ElementType::F32, Expr, Graph, Mapping, RunOptions, Target};
    ///
    /// let mut graph = Graph::new(Target::default());
    /// let count = graph.function(|graph| {
    ///     let x = graph.argument("x", F32, &[4], Mapping::Auto)?;
    ///     graph.map(&x, Expr::from(&x) + 1.0)
    /// })?;
    /// let table = graph.add_tensor("table", F32, &[2, 4], Mapping::Linear)?;
    /// graph.call_with(&count, &[&table.index(&[1.into()])?])?;
    /// graph.output("table")?;
    ///
    /// let run = graph.run(&RunOptions::default())?;
    /// assert_eq!(run.output("table").unwrap().to_f64(), [0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0]);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn function(&mut self, body: impl FnOnce(&mut Graph) -> Result<()>) -> Result<Function> {
        let (called, outer) = (self.called_nodes, self.parameters.replace(Vec::new()));
        let body = self.with_context(
            |context| *context = OpContext { ipu: context.ipu, ..OpContext::default() },
            |graph| graph.scope_body(body),
        );
        let tensors = std::mem::replace(&mut self.parameters, outer).unwrap_or_default();
        self.called_nodes = called;
        let (body, mut written, mut parameters) = (body?, FxHashSet::default(), Vec::new());
        if !tensors.is_empty() {
            walk(&body, &mut |node| {
                if let ProgramNode::Step(step) = *node {
                    written.extend(self.steps[step].action.variables().1);
                }
            });
            let results: Vec<VarId> =
                tensors.iter().map(|tensor| tensor.var).filter(|var| written.contains(var)).collect();
            let liveness = Liveness::of_body(&self.lowered(), &body, &results);
            parameters.extend(tensors.into_iter().map(|tensor| Parameter {
                is_copied_in: liveness.needs_initial_values(tensor.var),
                is_copied_out: written.contains(&tensor.var),
                tensor,
            }));
        }
        let callee = Arc::new(Callee { size: Size::of(&body), body });
        Ok(Function { graph: self.id, callee, parameters: parameters.into(), written: written.into() })
    }

    /// Declares the next argument of the function being built, and returns the tensor that its ops work on.
    ///
    /// Only that function's ops know the name, and it hides any other tensor's. With [`Mapping::Auto`] the
    /// function's ops choose the layout, and a caller's `auto` tensors then take it too.
    pub fn argument(
        &mut self,
        name: &str,
        ty: ElementType,
        shape: &[usize],
        mapping: Mapping,
    ) -> Result<Tensor> {
        match &self.parameters {
            None => {
                return Err(Error::invalid(format!(
                    "the argument `{name}` is declared outside any function"
                )));
            }
            Some(earlier) if earlier.iter().any(|other| &*other.name == name) => {
                return Err(Error::invalid(format!("the function already has an argument called `{name}`"))
                    .with_help("rename one of them"));
            }
            Some(_) => {}
        }
        let tensor = self.temporary(name, ty, shape, mapping)?;
        if self.is_off_chip(&tensor) {
            return Err(Error::invalid(format!("the argument `{name}` must be on the chip"))
                .with_help("map it `auto`; a call can still give it a `host` or `remote` tensor")
                .at("mapping"));
        }
        self.parameters.get_or_insert_default().push(tensor.clone());
        Ok(tensor)
    }

    /// Runs a function that has no arguments. Its code and its temporaries are shared by all its calls.
    pub fn call(&mut self, function: &Function) -> Result<()> {
        self.call_with(function, &[])
    }

    /// Runs a function on these tensors or views, which may be off the chip or have run-time indices.
    pub fn call_with(&mut self, function: &Function, arguments: &[&Tensor]) -> Result<()> {
        self.op("call", |graph| {
            if function.graph != graph.id {
                return Err(Error::invalid("the function belongs to another graph"));
            }
            arguments.iter().try_for_each(|argument| graph.check_copyable("arguments", argument))?;
            function.check_arguments(arguments).map_err(|error| error.at("arguments"))?;
            graph.check_depth(function.callee.size.depth / 2)?;
            graph.called_nodes += function.callee.size.nodes;
            check_called(graph.called_nodes)?;

            let pairs = || function.parameters.iter().zip(arguments.iter().copied());
            let inputs = pairs().filter(|(own, _)| own.is_copied_in).map(|(own, given)| (&own.tensor, given));
            graph.copy_together("copy_in", inputs.collect())?;
            graph.emit(Action::Call);
            let arguments = pairs().map(|(own, given)| (own.tensor.var, given.var)).collect();
            graph.block.nodes.push(ProgramNode::Call { callee: function.callee.clone(), arguments });
            let results =
                pairs().filter(|(own, _)| own.is_copied_out).map(|(own, given)| (given, &own.tensor));
            graph.copy_together("copy_out", results.collect())
        })
    }
}

pub(crate) fn check_called(nodes: usize) -> Result<()> {
    if nodes > CALLED_NODES {
        return Err(Error::limit(format!("the calls expand to more than {CALLED_NODES} nodes"))
            .with_help("put repeated calls in a `repeat`"));
    }
    Ok(())
}
