//! Arrays that are in memory already, converted by the same rules as a file's.

use std::sync::Arc;

use backend::error::Result;

use super::collection::Collection;
use super::entry::{Encoding, Entry, Location, malformed};
use super::stored::Stored;

/// An array of another library's.
pub struct HeldArray {
    /// The tensor's name.
    pub name: String,
    /// Such as `f32`, `bf16` or `i64`.
    pub type_name: String,
    /// The extent of each axis.
    pub shape: Vec<usize>,
    /// The elements, row-major and little-endian. Without them it gives only a shape.
    pub bytes: Option<Arc<dyn AsRef<[u8]> + Send + Sync>>,
}

pub(crate) fn hold(origin: &str, arrays: Vec<HeldArray>) -> Result<Collection> {
    let entry = |HeldArray { name, type_name, shape, bytes }| {
        let stored = Stored::named(&type_name);
        let needed =
            stored.size().map(|size| shape.iter().fold(size, |all, &extent| all.saturating_mul(extent)));
        if bytes.as_ref().zip(needed).is_some_and(|(bytes, needed)| (**bytes).as_ref().len() != needed) {
            return Err(malformed(origin.as_ref(), format!("`{name}` has not the bytes of its shape")));
        }
        let location = bytes.map_or(Location::Nowhere, Location::Memory);
        Ok(Entry { name, shape, origin: origin.into(), encoding: Encoding::plain(stored), location })
    };
    Collection::new(origin.to_owned(), arrays.into_iter().map(entry).collect::<Result<Vec<_>>>()?.into())
}
