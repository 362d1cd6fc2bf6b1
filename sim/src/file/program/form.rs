//! The outline of the format, as data. Files are checked against it, and the JSON Schema is made from it.

use super::node::Node;
use super::ops;
use crate::file::json::{Content, Json};
use crate::{Error, Result};

/// What a value looks like. `"$name"` can stand for any that is not a list or an object.
#[derive(Clone, Copy, Debug)]
pub(super) enum Form {
    Number,
    Integer,
    Bool,
    Text,
    /// A string from a list.
    Choice(fn() -> Vec<&'static str>),
    List(&'static Form),
    /// A list of exactly so many whole numbers.
    Tuple(usize),
    /// Numbers, in lists of any depth.
    Elements,
    /// An object whose keys the user chooses.
    Map(&'static Form),
    Object(&'static [Key]),
    /// An object with exactly one of these keys.
    OneOf(&'static [Key]),
    /// At most one of these is a list, and at most one an object.
    Either(&'static [Form]),
    Op,
    /// Checked by whatever reads it.
    Any,
}

/// A tensor or a view of one.
pub(super) const OPERAND: Form = Form::Text;
/// A constant, or a tensor of one element.
pub(super) const SCALAR: Form = Form::Either(&[Form::Number, OPERAND]);
pub(super) const PLAIN: Form = Form::Either(&[Form::Number, Form::Text, Form::Bool]);
pub(super) const OPS: Form = Form::List(&Form::Op);

#[derive(Clone, Copy, Debug)]
pub(super) struct Key {
    pub name: &'static str,
    pub form: Form,
    pub required: bool,
    pub about: &'static str,
}

pub(super) const fn required(name: &'static str, form: Form, about: &'static str) -> Key {
    Key { name, form, required: true, about }
}

pub(super) const fn optional(name: &'static str, form: Form, about: &'static str) -> Key {
    Key { name, form, required: false, about }
}

impl Form {
    /// Checks keys, lists and objects. Plain values are checked as they are read.
    pub fn check(self, node: Node) -> Result<()> {
        let json = node.json;
        match self {
            Self::Any => Ok(()),
            _ if !self.fits(json) => Err(json.mismatch(&self.describe())),
            Self::List(item) => node.items()?.try_for_each(|node| item.check(node)),
            Self::Map(value) => node.members()?.try_for_each(|(_, node)| value.check(node)),
            Self::Object(keys) => check_object(node, &[keys], json),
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
            Self::Op => check_object(node, &[ops::find(node)?.keys, ops::COMMON], node.at("op").json),
            _ => Ok(()),
        }
    }

    fn fits(self, json: &Json) -> bool {
        match (self, &json.content) {
            (Self::Either(forms), _) => forms.iter().any(|form| form.fits(json)),
            (Self::Any, _) | (Self::List(_) | Self::Elements, Content::List(_)) => true,
            (Self::Tuple(length), Content::List(items)) => items.len() == length,
            (Self::Map(_) | Self::Object(_) | Self::OneOf(_) | Self::Op, Content::Object(_)) => true,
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
            Self::Map(_) | Self::Object(_) | Self::OneOf(_) | Self::Any => "an object".to_owned(),
        }
    }
}

/// Refuses unknown keys, and then missing ones, which are reported at `heading`.
pub(super) fn check_keys(json: &Json, tables: &[&[Key]], heading: &Json) -> Result<()> {
    let keys = || tables.iter().copied().flatten();
    if let Some(stray) = json.members()?.iter().find(|member| keys().all(|key| key.name != member.key)) {
        return Err(stray.blame(Error::unknown("key", &stray.key, keys().map(|key| key.name))));
    }
    match keys().find(|key| key.required && json.get(key.name).is_none()) {
        Some(Key { name, about, .. }) => Err(heading
            .blame(Error::invalid(format!("missing key `{name}`")).with_help(format!("`{name}`: {about}")))),
        None => Ok(()),
    }
}

fn check_object(node: Node, tables: &[&[Key]], heading: &Json) -> Result<()> {
    check_keys(node.json, tables, heading)?;
    let mut keys = tables.iter().copied().flatten();
    keys.try_for_each(|key| node.get(key.name).map_or(Ok(()), |value| key.form.check(value)))
}

fn names(keys: &[Key]) -> String {
    keys.iter().map(|key| format!("`{}`", key.name)).collect::<Vec<_>>().join(", ")
}
