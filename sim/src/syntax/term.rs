//! The tree that text is parsed into.

use std::ops::Range;

use super::value::Value;

#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub(super) form: TermKind,
    pub(super) span: Range<usize>,
}

#[derive(Clone, Debug)]
pub(super) enum TermKind {
    Number(Value),
    /// A tensor; within `$(...)`, a parameter.
    Name(String),
    Parameter(String),
    Computed(Box<Term>),
    Call(Box<Term>, Vec<Term>),
    Unary(Operator, Box<Term>),
    /// Applied from left to right. A list, so that a long sum is not a deep tree.
    Binary(Box<Term>, Vec<(Operator, Term)>),
    Index(Box<Term>, Vec<Subscript>),
    /// `.T`, or a method and its arguments.
    Member(Box<Term>, Attribute),
}

#[derive(Clone, Debug)]
pub(super) struct Attribute {
    pub name: String,
    pub arguments: Option<Vec<Term>>,
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub(super) enum Subscript {
    At(Term),
    /// Start, stop and step.
    Slice(Box<[Option<Term>; 3]>),
    NewAxis,
    Ellipsis,
}

#[derive(Clone, Debug)]
pub(super) struct Operator {
    /// NumPy's name for it.
    pub function: &'static str,
    pub span: Range<usize>,
}
