//! `ipusim schema`: prints the JSON Schema of program files and optimizer files.

use backend::error::Result;

use super::console;
use crate::program_file::schema;

pub(super) fn execute() -> Result<()> {
    console::print(format!("{:#}\n", schema()))
}
