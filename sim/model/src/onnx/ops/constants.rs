//! The ops that make constants.

use super::table::OpTable;
use super::table::Translation::One;
use crate::error::{ModelError, Result, ensure};
use crate::ir::{Constant, DataType, Number, Source, StoredTensor, ValueId};
use crate::onnx::context::{Context, counts, required};
use crate::onnx::tensor;

pub(super) const OPS: OpTable = &[
    ("Constant", One(constant)),
    ("ConstantOfShape", One(constant_of_shape)),
    ("Range", One(range)),
    ("Shape", One(shape)),
    ("Size", One(|cx| cx.builder.fill(DataType::I64, &[], cx.type_of(cx.input(0)?).elements()))),
];

fn constant(cx: &mut Context) -> Result<ValueId> {
    /// Some exporters put weights in nodes. Those stay in the file, as initializers do.
    const LARGEST_FOLDED: usize = 1 << 16;
    if let Some(stored) = tensor_attribute(cx)? {
        let tensor_type = stored.tensor_type.clone();
        return match tensor_type.ty.is_float() && tensor_type.elements() > LARGEST_FOLDED {
            true => cx.builder.add_value(cx.name.clone(), tensor_type, Source::Stored(stored.into())),
            false => cx.constant(stored.read()?),
        };
    }
    let given = required(cx.node.proto.attribute.first(), "value")?;
    let float = |&float: &f32| Number::Float(float.into());
    cx.constant(match &*given.name {
        "value_float" => Constant::new(DataType::F32, &[], [float(&given.f)]),
        "value_floats" => Constant::new(DataType::F32, &[given.floats.len()], given.floats.iter().map(float)),
        "value_int" => Constant::new(DataType::I64, &[], [given.i.into()]),
        "value_ints" => {
            Constant::new(DataType::I64, &[given.ints.len()], given.ints.iter().map(|&int| int.into()))
        }
        other => return Err(ModelError::invalid(format!("its `{other}` is not supported"))),
    })
}

fn tensor_attribute(cx: &Context) -> Result<Option<StoredTensor>> {
    cx.attribute("value")
        .map(|value| tensor::stored(&tensor::decode(&value.t)?, cx.folder, false))
        .transpose()
}

fn constant_of_shape(cx: &mut Context) -> Result<ValueId> {
    let shape = counts(&required(cx.known_ints(0)?, "input")?, "shape", 0)?;
    let Some(value) = tensor_attribute(cx)? else { return cx.fill(DataType::F32, &shape, 0.0) };
    ensure!(
        value.tensor_type.elements() == 1,
        "its `value` is {}, and must have one element",
        value.tensor_type
    );
    cx.fill(value.tensor_type.ty, &shape, value.read()?.to_vec()[0])
}

fn range(cx: &mut Context) -> Result<ValueId> {
    let number = |position: usize, name: &str| required(cx.known_number(position)?, name);
    let (start, limit, delta) = (number(0, "start")?, number(1, "limit")?, number(2, "delta")?);
    ensure!(delta.is_true(), "its `delta` is 0");
    let len = ((limit.to_f64() - start.to_f64()) / delta.to_f64()).ceil() as usize;
    cx.builder.generate(cx.data_type(cx.input(0)?), &[len], |index| match (start, delta) {
        (Number::Integer(start), Number::Integer(delta)) => {
            start.wrapping_add(delta.wrapping_mul(index[0] as i64)).into()
        }
        _ => (start.to_f64() + delta.to_f64() * index[0] as f64).into(),
    })
}

fn shape(cx: &mut Context) -> Result<ValueId> {
    let shape = cx.shape(cx.input(0)?);
    let rank = shape.len() as i64;
    let clamp = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let part = shape
        .get(clamp(cx.int("start").unwrap_or(0))..clamp(cx.int("end").unwrap_or(rank)))
        .unwrap_or_default();
    cx.generate(DataType::I64, &[part.len()], |index| part[index[0]].into())
}
