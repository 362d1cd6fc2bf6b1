//! ONNX's tensors, whose elements are raw bytes, in typed fields, or in another file.

use std::path::{Component, Path};

use bytes::Bytes;
use prost::Message;

use super::proto::{TensorProto, damaged, entry};
use crate::error::{ModelError, Result, ensure};
use crate::ir::{DataType, Location, StoredTensor, TensorType, count_elements};

/// The type that has this number in `TensorProto.DataType`.
pub(super) fn data_type(number: i64) -> Result<DataType> {
    use DataType::{Bf16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    let lacked = match number {
        1..=7 => return Ok([F32, U8, I8, U16, I16, I32, I64][number as usize - 1]),
        9..=13 => return Ok([Bool, F16, F64, U32, U64][number as usize - 9]),
        16 => return Ok(Bf16),
        8 => "strings".to_owned(),
        14 | 15 => "complex numbers".to_owned(),
        17..=28 => "types of 8 bits or fewer other than integers of 8 bits".to_owned(),
        _ => format!("ONNX's type number {number}"),
    };
    Err(ModelError::invalid(format!("ipusim does not model {lacked}"))
        .with_help("export the model in f32 or f16"))
}

pub(super) fn decode(bytes: &Bytes) -> Result<TensorProto> {
    TensorProto::decode(bytes.clone()).map_err(damaged)
}

/// `folder` is where an external path starts.
pub(super) fn stored(proto: &TensorProto, folder: &Path, is_initializer: bool) -> Result<StoredTensor> {
    let shape: Result<Vec<usize>, _> = proto.dims.iter().map(|&extent| extent.try_into()).collect();
    let shape = shape
        .map_err(|_| ModelError::invalid(format!("its shape {:?} has a negative extent", proto.dims)))?;
    let tensor_type = TensorType::new(data_type(proto.data_type.into())?, shape);
    let needed = count_elements(&tensor_type.shape)? * tensor_type.ty.size();
    let (location, held) = if proto.data_location == 1 {
        (external(proto, folder)?, number(proto, "length")?.unwrap_or(needed as u64))
    } else {
        let bytes = if proto.raw_data.is_empty() {
            typed_fields(proto, tensor_type.ty)
        } else {
            proto.raw_data.clone()
        };
        let held = bytes.len() as u64;
        (Location::Inside(bytes), held)
    };
    ensure!(held == needed as u64, "it has {held} bytes, and a tensor of {tensor_type} takes {needed}");
    let role = entry(&proto.metadata_props, "ipusim.role").and_then(|role| role.parse().ok());
    Ok(StoredTensor { tensor_type, location, is_initializer, role })
}

fn external(proto: &TensorProto, folder: &Path) -> Result<Location> {
    let location = entry(&proto.external_data, "location").unwrap_or_default();
    ensure!(!location.is_empty(), "its data is external, but it names no file");
    // A link inside the folder is followed, so `..` could lead anywhere even where it seems to stay inside.
    if !Path::new(&*location)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    {
        return Err(ModelError::invalid(format!(
            "its data is in `{location}`, which is outside the model's folder"
        ))
        .with_help("save the model again, with its data beside it"));
    }
    Ok(Location::External { path: folder.join(&*location), offset: number(proto, "offset")?.unwrap_or(0) })
}

fn number(proto: &TensorProto, key: &str) -> Result<Option<u64>> {
    let parse =
        |text: &str| text.parse().map_err(|_| ModelError::invalid(format!("its data's `{key}` is `{text}`")));
    entry(&proto.external_data, key).as_deref().map(parse).transpose()
}

fn typed_fields(proto: &TensorProto, ty: DataType) -> Bytes {
    let low_bytes = |bits: u64| bits.to_le_bytes().into_iter().take(ty.size());
    match ty {
        DataType::F32 => proto.float_data.iter().flat_map(|float| float.to_le_bytes()).collect(),
        DataType::F64 => proto.double_data.iter().flat_map(|float| float.to_le_bytes()).collect(),
        DataType::I64 => proto.int64_data.iter().flat_map(|integer| integer.to_le_bytes()).collect(),
        DataType::U32 | DataType::U64 => proto.uint64_data.iter().copied().flat_map(low_bytes).collect(),
        _ => proto.int32_data.iter().flat_map(|&integer| low_bytes(integer as u64)).collect(),
    }
}
