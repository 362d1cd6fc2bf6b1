//! The chip that a program runs on.

use std::path::Path;
use std::sync::Arc;

use crate::file::document::Document;
use crate::file::extension;
use crate::{Error, Result};

/// A chip: its size, its clock and its timing parameters. The default is `gc200`.
///
/// ```
/// let mut target = ipusim::Target::builtin("bow")?;
/// target.set("tiles", 64)?;
/// assert_eq!(target.tiles(), 64);
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub(crate) chip: Arc<isa::Target>,
    /// The target file that it was read from.
    pub(crate) file: Option<Arc<Path>>,
}

/// Where a target was read from does not count.
impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        self.chip == other.chip
    }
}

impl Eq for Target {}

impl Target {
    /// The names of the built-in targets, the default first.
    pub fn names() -> &'static [&'static str] {
        isa::Target::names()
    }

    /// The built-in target of this name.
    pub fn builtin(name: &str) -> Result<Self> {
        Ok(Self { chip: isa::Target::builtin(name).map_err(convert)?.into(), file: None })
    }

    /// Reads a target file, such as `{"base": "gc200", "tiles": 64}`.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let document = Document::read(path.as_ref())?;
        let fields = document.root.to_serde(&|json| json.plain("a value").cloned())?;
        let target = Self::from_json(&fields).map_err(|error| document.place(document.root.blame(error)))?;
        Ok(Self { file: std::path::absolute(path).ok().map(Arc::from), ..target })
    }

    /// A built-in target, or else a target file, as `--target` takes it.
    pub fn load(name_or_path: &str) -> Result<Self> {
        Self::load_from(Path::new(""), name_or_path)
    }

    /// As [`load`](Self::load), with a path that starts from `folder`.
    pub(crate) fn load_from(folder: &Path, name_or_path: &str) -> Result<Self> {
        let path = folder.join(name_or_path);
        let is_path = path.is_file() || extension(&path) == "json" || name_or_path.contains(['/', '\\']);
        Self::builtin(name_or_path)
            .or_else(|unknown| if is_path { Self::from_file(path) } else { Err(unknown) })
    }

    /// Reads a built-in target's name, or the content of a target file.
    pub fn from_json(json: &serde_json::Value) -> Result<Self> {
        Ok(Self { chip: isa::Target::from_json(json).map_err(convert)?.into(), file: None })
    }

    /// Every field with its evidence, as a target file.
    pub fn to_json(&self) -> serde_json::Value {
        self.chip.to_json()
    }

    /// Overrides one field, such as `tiles` or `slots.fdiv`.
    pub fn set(&mut self, field: &str, value: impl Into<serde_json::Value>) -> Result<()> {
        Arc::make_mut(&mut self.chip).set(field, &value.into()).map_err(convert)
    }

    /// The value of one field.
    pub(crate) fn get(&self, field: &str) -> Result<serde_json::Value> {
        if let Some(&parameter) = isa::Parameter::ALL.iter().find(|parameter| parameter.key() == field) {
            return Ok(self.chip.value(parameter).into());
        }
        match self.to_json().pointer(&format!("/{}", field.replace('.', "/"))) {
            Some(found) => Ok(found.get("value").unwrap_or(found).clone()),
            // Setting it is what says which field may have been meant.
            None => self.clone().set(field, 1).map(|()| serde_json::Value::Null),
        }
    }

    /// Its name, such as `gc200`.
    pub fn name(&self) -> &str {
        self.chip.name()
    }

    /// How many tiles it has.
    pub fn tiles(&self) -> u32 {
        self.chip.tiles()
    }

    /// The bytes of memory on each tile.
    pub fn tile_bytes(&self) -> u64 {
        self.chip.tile_bytes()
    }

    /// The tiles' clock.
    pub fn clock_hz(&self) -> u64 {
        self.chip.clock_hz()
    }
}

fn convert(cause: isa::TargetError) -> Error {
    let mut error = if cause.is_limit { Error::limit(cause.message) } else { Error::invalid(cause.message) };
    error.0.help = cause.help;
    error.0.field = cause.key;
    error
}
