//! Translates a file's nodes, in order, into a model.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::context::{Binding, Context};
use super::file::OnnxFile;
use super::functions::{FlatNode, flatten};
use super::inputs::{Dimensions, GivenShapes, InputShapes};
use super::ops::translation;
use super::order::in_order;
use super::proto::{TensorProto, is_standard};
use super::tensor;
use crate::error::{ModelError, Result, ensure};
use crate::ir::{Builder, Location, Model, Role, Source, ValueId};
use crate::limits::{FOLDED_ELEMENTS, NODES};

#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    pub dimensions: Dimensions,
    /// The inputs whose declared shapes are replaced.
    pub shapes: GivenShapes,
    /// The shapes of the values that the run is given, for inputs and in place of initializers.
    pub given: GivenShapes,
    pub trains: bool,
}

/// The model, and the extents of all its inputs' symbolic axes.
pub fn import(file: &OnnxFile, options: &ImportOptions) -> Result<(Model, Dimensions)> {
    Importer::run(file, options).map_err(|error| error.within(format_args!("`{}`", file.path.display())))
}

struct Importer<'i> {
    file: &'i OnnxFile,
    options: &'i ImportOptions,
    builder: Builder,
    bindings: FxHashMap<String, Binding>,
    /// Each becomes a value when it is first read, so one that no node reads can be of any type.
    initializers: FxHashMap<String, TensorProto>,
}

impl<'i> Importer<'i> {
    fn run(file: &'i OnnxFile, options: &'i ImportOptions) -> Result<(Model, Dimensions)> {
        let outputs = Vec::from_iter(file.graph.output.iter().map(|output| &*output.name));
        ensure!(!outputs.is_empty(), "it has no outputs");
        let nodes = flatten(file)?;
        let nodes = in_order(&nodes, &outputs)?;
        check_supported(&nodes)?;
        if file.graph.initializer.len() > NODES {
            return Err(ModelError::limit(format!("it has more than {NODES} initializers")));
        }
        let named = |bytes| tensor::decode(bytes).map(|proto| (proto.name.clone(), proto));
        let initializers = file.graph.initializer.iter().map(named).collect::<Result<_>>()?;
        let mut importer =
            Self { file, options, builder: Builder::default(), bindings: FxHashMap::default(), initializers };

        let dimensions = importer.add_inputs()?;
        nodes
            .iter()
            .try_for_each(|node| importer.translate(node).map_err(|error| error.within(&node.origin)))?;
        for name in outputs {
            let Binding::Tensor(value) = importer.binding(name)? else {
                return Err(ModelError::invalid(format!(
                    "the output `{name}` is a sequence, and must be a tensor"
                )));
            };
            importer.builder.model.outputs.push((name.to_owned(), value));
        }
        Ok((importer.builder.model, dimensions))
    }

    /// Older files list their initializers among the inputs too.
    fn add_inputs(&mut self) -> Result<Dimensions> {
        let inputs = Vec::from_iter(
            self.file.graph.input.iter().filter(|input| !self.initializers.contains_key(&input.name)),
        );
        let ImportOptions { dimensions, shapes: replaced, given, .. } = self.options;
        let mut shapes = InputShapes { dimensions: dimensions.clone(), replaced, given };
        for (input, tensor_type) in inputs.iter().zip(shapes.settle(&inputs)?) {
            let value = self.builder.add_value(input.name.as_str().into(), tensor_type, Source::Input)?;
            let is_new = self.bindings.insert(input.name.clone(), Binding::Tensor(value)).is_none();
            ensure!(is_new, "it has two inputs called `{}`", input.name);
            self.builder.model.inputs.push(value);
        }
        Ok(shapes.dimensions)
    }

    fn binding(&mut self, name: &str) -> Result<Binding> {
        if let Some(proto) = self.initializers.remove(name) {
            let value = self
                .add_initializer(&proto)
                .map_err(|error| error.within(format_args!("the initializer `{name}`")))?;
            self.bindings.insert(name.to_owned(), Binding::Tensor(value));
        }
        let unknown =
            || ModelError::invalid(format!("`{name}` is no input, no initializer and no node's result"));
        self.bindings.get(name).cloned().ok_or_else(unknown)
    }

    /// Integers, single numbers and buffers are constants, which can be folded. Weights stay in the file.
    fn add_initializer(&mut self, proto: &TensorProto) -> Result<ValueId> {
        let stored = tensor::stored(proto, self.file.folder(), true)?;
        let (tensor_type, name) = (stored.tensor_type.clone(), proto.name.as_str());
        let is_constant = match (&stored.location, tensor_type.ty.is_float()) {
            _ if self.options.given.contains_key(name) || tensor_type.elements() > FOLDED_ELEMENTS => false,
            (Location::Inside(_), _) if stored.role == Some(Role::Constant) => true,
            (Location::Inside(_), true) => {
                tensor_type.rank() == 0 || tensor_type.elements() == 1 && !self.options.trains
            }
            (Location::Inside(_), false) => true,
            (Location::External { .. }, _) => false,
        };
        if is_constant {
            self.builder.name = name.into();
            return self.builder.constant(stored.read()?);
        }
        self.builder.add_value(name.into(), tensor_type, Source::Stored(stored.into()))
    }

    fn translate(&mut self, node: &FlatNode) -> Result<()> {
        let names = &node.proto.output;
        let input = |name: &String| (!name.is_empty()).then(|| self.binding(name)).transpose();
        let inputs = node.proto.input.iter().map(input).collect::<Result<_>>()?;
        self.builder.origin = node.origin.clone();
        self.builder.name = names.iter().find(|name| !name.is_empty()).map_or("", String::as_str).into();
        let (folder, trains) = (self.file.folder(), self.options.trains);
        let is_given = self.options.given.contains_key(&*self.builder.name);
        let mut context = Context { builder: &mut self.builder, node, inputs, folder, trains, is_given };
        let mut results =
            translation(&node.proto.op_type).map_or(Ok(Vec::new()), |op| op.run(&mut context))?.into_iter();
        for name in names {
            let result = results.next();
            if !name.is_empty() {
                let result = result
                    .ok_or_else(|| ModelError::invalid(format!("its output `{name}` is not supported")))?;
                let is_new = self.bindings.insert(name.clone(), result).is_none()
                    && !self.initializers.contains_key(name);
                ensure!(is_new, "its result `{name}` has the name of an input or an initializer");
            }
        }
        Ok(())
    }
}

fn check_supported(nodes: &[&FlatNode]) -> Result<()> {
    let mut unsupported: IndexMap<(&str, &str), (usize, &str)> = IndexMap::new();
    for FlatNode { proto, origin, .. } in nodes {
        if !is_standard(&proto.domain) || translation(&proto.op_type).is_none() {
            let domain = if proto.domain.is_empty() { "ai.onnx" } else { &proto.domain };
            unsupported.entry((&proto.op_type, domain)).or_insert((0, &origin.path)).0 += 1;
        }
    }
    if unsupported.is_empty() {
        return Ok(());
    }
    let line = |((op, domain), (count, first)): (_, (usize, _))| match count {
        1 => format!("\n  {op} ({domain}): 1 node, `{first}`"),
        _ => format!("\n  {op} ({domain}): {count} nodes, the first `{first}`"),
    };
    Err(ModelError::invalid(format!("it has ops that are not supported:{}", String::from_iter(unsupported.into_iter().map(line))))
        .with_help("docs/models.md lists the ops; export the model without these, and without quantisation or a runtime's own fusions"))
}
