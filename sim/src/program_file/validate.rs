//! Checks a file's keys, lists and objects against their forms.

use backend::error::{Error, Result};

use super::block::{COMMON, find_op};
use super::form::{Form, Key};
use super::node::FileNode;
use crate::file::json::{Content, Json};

impl Form {
    /// Checks keys, lists and objects. Plain values are checked as they are read.
    pub fn check(self, node: FileNode) -> Result<()> {
        let json = node.json;
        match self {
            Self::Any => Ok(()),
            _ if !self.fits(json) => Err(json.mismatch(&self.describe())),
            Self::List(item) => node.items()?.try_for_each(|node| item.check(node)),
            Self::Map(value) => node.members()?.try_for_each(|(_, node)| value.check(node)),
            Self::Object(keys) => check_object(node, &[keys], json),
            Self::Open(keys) => {
                check_required(json, &[keys], json).and_then(|()| check_values(node, &[keys]))
            }
            Self::OneOf(keys) => {
                check_object(node, &[keys], json)?;
                match keys.iter().filter(|key| json.get(key.name).is_some()).count() {
                    1 => Ok(()),
                    _ => Err(json.blame(Error::invalid(format!("expected exactly one of {}", names(keys))))),
                }
            }
            Self::Either(forms) => {
                forms.iter().find(|form| form.fits(json)).map_or(Ok(()), |form| form.check(node))
            }
            Self::Op => check_object(node, &[find_op(node)?.keys, COMMON], node.at("op").json),
            _ => Ok(()),
        }
    }

    fn fits(self, json: &Json) -> bool {
        match (self, &json.content) {
            (Self::Either(forms), _) => forms.iter().any(|form| form.fits(json)),
            (Self::Any, _) | (Self::List(_) | Self::Elements, Content::List(_)) => true,
            (Self::Tuple(length), Content::List(items)) => items.len() == length,
            (
                Self::Map(_) | Self::Object(_) | Self::Open(_) | Self::OneOf(_) | Self::Op,
                Content::Object(_),
            ) => true,
            (Self::Number | Self::Integer | Self::Bool | Self::Text | Self::Choice(_), Content::Plain(_)) => {
                true
            }
            _ => false,
        }
    }

    fn describe(self) -> String {
        match self {
            Self::Number => "a number".to_owned(),
            Self::Integer => "a whole number".to_owned(),
            Self::Bool => "a boolean".to_owned(),
            Self::Text | Self::Choice(_) => "a string".to_owned(),
            Self::List(Self::Op) => "a list of ops".to_owned(),
            Self::List(_) | Self::Elements => "a list".to_owned(),
            Self::Tuple(length) => format!("a list of {length} whole numbers"),
            Self::Op => r#"an op, such as {"op": "sync"}"#.to_owned(),
            Self::Either(forms) => forms.iter().map(|form| form.describe()).collect::<Vec<_>>().join(" or "),
            Self::Map(_) | Self::Object(_) | Self::Open(_) | Self::OneOf(_) | Self::Any => {
                "an object".to_owned()
            }
        }
    }
}

/// Refuses a file of another version of the format.
pub(super) fn check_format(root: &Json, known: u32) -> Result<()> {
    match root.get("format") {
        Some(format) if format.plain("a whole number")?.whole().ok() != Some(known) => Err(format
            .mismatch(&format!("format {known}"))
            .with_help(format!("this version of ipusim reads only `\"format\": {known}`"))),
        _ => Ok(()),
    }
}

/// Refuses unknown keys, and then missing ones, which are reported at `heading`.
pub(super) fn check_keys(json: &Json, tables: &[&[Key]], heading: &Json) -> Result<()> {
    let keys = || tables.iter().copied().flatten();
    if let Some(stray) = json.members()?.iter().find(|member| keys().all(|key| key.name != member.key)) {
        return Err(stray.blame(Error::unknown("key", &stray.key, keys().map(|key| key.name))));
    }
    check_required(json, tables, heading)
}

fn check_required(json: &Json, tables: &[&[Key]], heading: &Json) -> Result<()> {
    match tables.iter().copied().flatten().find(|key| key.required && json.get(key.name).is_none()) {
        Some(Key { name, about, .. }) => Err(heading
            .blame(Error::invalid(format!("missing key `{name}`")).with_help(format!("`{name}`: {about}")))),
        None => Ok(()),
    }
}

fn check_object(node: FileNode, tables: &[&[Key]], heading: &Json) -> Result<()> {
    check_keys(node.json, tables, heading)?;
    check_values(node, tables)
}

fn check_values(node: FileNode, tables: &[&[Key]]) -> Result<()> {
    let mut keys = tables.iter().copied().flatten();
    keys.try_for_each(|key| node.get(key.name).map_or(Ok(()), |value| key.form.check(value)))
}

fn names(keys: &[Key]) -> String {
    keys.iter().map(|key| format!("`{}`", key.name)).collect::<Vec<_>>().join(", ")
}
