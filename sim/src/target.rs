//! The chip that a program runs on.

use std::path::Path;
use std::sync::Arc;

use backend::error::{Error, Result};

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
    let error = if cause.is_limit { Error::limit(cause.message) } else { Error::invalid(cause.message) };
    cause.key.into_iter().fold(cause.help.into_iter().fold(error, Error::with_help), Error::at)
}
