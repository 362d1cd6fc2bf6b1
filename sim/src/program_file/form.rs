//! The outline of the format, as data. Files are checked against it, and the JSON Schema is made from it.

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
    /// An object that may also have plain values under other keys, which its reader checks.
    Open(&'static [Key]),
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
pub(super) const TARGET: Form = Form::Either(&[Form::Text, Form::Map(&Form::Any)]);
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
