//! An op's choice among a few names, such as its `kind`.

use backend::error::{Error, Result};
use strum::{VariantArray, VariantNames};

/// Gives a public enum, which derives `strum`'s tables, its names in a program file.
macro_rules! named_choice {
    ($choice:ident) => {
        impl $choice {
            /// The name in a program file.
            pub fn name(self) -> &'static str {
                self.into()
            }
        }

        impl std::str::FromStr for $choice {
            type Err = backend::error::Error;

            fn from_str(name: &str) -> backend::error::Result<Self> {
                super::choice::parse(name)
            }
        }
    };
}

#[allow(unused_imports)]
pub(super) use named_choice;

pub(super) fn parse<T: Copy + VariantArray + VariantNames>(name: &str) -> Result<T> {
    let names = <T as VariantNames>::VARIANTS;
    let position = names.iter().position(|known| *known == name);
    position
        .map(|at| <T as VariantArray>::VARIANTS[at])
        .ok_or_else(|| Error::unknown("kind", name, names).at("kind"))
}
