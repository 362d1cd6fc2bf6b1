//! Writes tensors: as a new file, as a whole checkpoint, or as an update in place.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use backend::array::Array;
use backend::error::{Error, Result};
use isa::ElementType;

use super::collection::Collection;
use super::content::{OutgoingTensor, Payload};
use super::entry::Entry;
use super::folder::is_shard;
use super::format::{self, Format};
use super::stored::Stored;
use super::{npy, npz, safetensors};
use crate::file::extension::extension;
use crate::storage::{Destination, Files, TensorDestination, Transaction};

/// A tensor that a run will give, by its name and type.
pub(crate) type NewTensor<'a> = (&'a str, ElementType);

/// A file that is to be written. All that could refuse it has been checked, and needed no values.
pub(crate) struct TensorFile {
    pub destination: Destination,
    format: Format,
    /// The file or checkpoint whose other tensors are kept.
    base: Option<Collection>,
    in_place: bool,
}

impl TensorFile {
    /// Reserves `path` for `content`, such as "the outputs". With a `checkpoint`, the file gets its other
    /// tensors too.
    pub fn claim(
        files: &mut Files,
        path: &Path,
        content: &str,
        new: &[NewTensor],
        checkpoint: Option<&Collection>,
    ) -> Result<Self> {
        let refusal =
            |why: &str| Error::invalid(format!("cannot write {content} to `{}`{why}", path.display()));
        let named_format = match extension(path).as_str() {
            "npz" => Format::Npz,
            "safetensors" => Format::Safetensors,
            _ => {
                return Err(refusal(", whose name does not say which format it is to have")
                    .with_help("end it in `.npz` or `.safetensors`"));
            }
        };
        if is_shard(path) || path.canonicalize().is_ok_and(|target| is_shard(&target)) {
            return Err(
                refusal(", which is one shard of a model").with_help("name one file for all the tensors")
            );
        }
        let TensorDestination { destination, replaceable } = files.claim_for_tensors(path, content)?;
        let file = match replaceable {
            Some(replaceable) => {
                let (format, contents) = format::open(path)?;
                let old = Collection::new(path.display().to_string(), contents)?;
                check_update(&old, &replaceable, new).map_err(|why| {
                    refusal(&format!(", which this run reads: {why}"))
                        .with_help(format!("give {content} a file of its own"))
                })?;
                Self { destination, format, base: Some(old), in_place: true }
            }
            None => Self { destination, format: named_format, base: checkpoint.cloned(), in_place: false },
        };
        let names = new.iter().map(|(name, _)| *name).collect();
        file.kept(&names).try_for_each(|entry| file.stored_type(entry).map(drop))?;
        Ok(file)
    }

    /// The file's bytes depend on the tensors alone.
    pub fn stage(&self, transaction: &mut Transaction, arrays: &[(&str, &Array)]) -> Result<()> {
        let mut items = Vec::new();
        for &(name, array) in arrays {
            // A tensor of one element keeps the shape that it was stored with.
            let old = self.base.as_ref().and_then(|base| base.find(name));
            let shape = old.map_or(array.shape(), |old| &old.shape);
            items.push(OutgoingTensor {
                name,
                shape,
                stored: Stored::Native(array.element_type()),
                content: Payload::New(array),
            });
        }
        let names = arrays.iter().map(|(name, _)| *name).collect();
        for entry in self.kept(&names) {
            let stored = self.stored_type(entry)?;
            items.push(OutgoingTensor {
                name: &entry.name,
                shape: &entry.shape,
                stored,
                content: Payload::Kept(entry),
            });
        }
        let mut metadata = self.base.as_ref().map_or_else(BTreeMap::new, |base| base.metadata.clone());
        if self.base.is_some() && !self.in_place {
            // `transformers` refuses a file that does not name its framework.
            metadata.entry("format".to_owned()).or_insert("pt".to_owned());
        }
        let archive =
            self.base.iter().filter(|_| self.in_place).find_map(|base| base.entries.first()?.file());
        transaction.stage(&self.destination, |sink| match self.format {
            Format::Safetensors => safetensors::write(&mut sink.writer, items, &metadata),
            _ => npz::write(sink, &items, archive.map(|file| &**file)),
        })
    }

    fn kept<'a>(&'a self, new: &BTreeSet<&str>) -> impl Iterator<Item = &'a Arc<Entry>> {
        self.base.iter().flat_map(|base| &base.entries).filter(|entry| !new.contains(entry.name.as_str()))
    }

    /// The type in which this format keeps a tensor's values unchanged.
    fn stored_type(&self, entry: &Entry) -> Result<Stored> {
        let own = &entry.encoding.stored;
        let holds_own = match self.format {
            Format::Safetensors => safetensors::dtype(own).is_some(),
            _ => entry.npy_header().is_some() || npy::code(own).is_some(),
        };
        if holds_own && entry.has_values() {
            return Ok(own.clone());
        }
        // NumPy lacks only floats that `f32` holds exactly.
        entry.check_readable().map(|_| Stored::Native(ElementType::F32)).map_err(|error| {
            error
                .reworded(|why| format!("cannot write `{}`: {why}", self.destination.path.display()))
                .with_help("write the checkpoint in its own format, or remove that tensor from it")
        })
    }
}

/// Says why this is no true update in place, if it is not.
fn check_update(old: &Collection, replaceable: &BTreeSet<String>, new: &[NewTensor]) -> Result<(), String> {
    let replaced: Vec<_> = new.iter().filter_map(|&(name, ty)| Some((old.find(name)?, ty))).collect();
    if replaced.is_empty() {
        return Err("it holds other tensors than these".to_owned());
    }
    for (Entry { name, encoding, .. }, ty) in replaced.into_iter().map(|(entry, ty)| (&**entry, ty)) {
        if !replaceable.contains(name) {
            return Err(format!("its `{name}` is not what the new `{name}` started from"));
        } else if encoding.stored != Stored::Native(ty) {
            return Err(format!("its `{name}` is {}, and would become {ty}", encoding.stored.name()));
        }
    }
    Ok(())
}
