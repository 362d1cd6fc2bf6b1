//! `ipusim schema`: prints the JSON Schema of the program file.

use super::console;
use crate::Result;
use crate::file::program::schema;

pub(super) fn execute() -> Result<()> {
    console::print(format!("{:#}\n", schema()))
}
