//! A JSON file of shapes, such as `{"embed": [50257, 768]}`.

use std::path::Path;

use backend::error::Result;
use isa::ElementType;

use super::entry::{Encoding, Entry, Location};
use super::stored::Stored;
use crate::file::json::{Json, Member};

pub(super) fn read(path: &Path, root: &Json) -> Result<Vec<Entry>> {
    root.members()?.iter().map(|member| entry(path, member)).collect()
}

fn entry(path: &Path, member: &Member) -> Result<Entry> {
    let extents = member.value.list().map_err(|error| {
        error.with_help("a file of shapes gives a list for each tensor, such as {\"embed\": [50257, 768]}")
    })?;
    let extent = |json: &Json| json.plain("a whole number")?.whole().map_err(|error| json.blame(error));
    Ok(Entry {
        name: member.key.clone(),
        shape: extents.iter().map(extent).collect::<Result<_>>()?,
        origin: path.to_owned(),
        encoding: Encoding::plain(Stored::Native(ElementType::F32)),
        location: Location::Nowhere,
    })
}
