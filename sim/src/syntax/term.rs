//! The tree that text is parsed into.

use std::ops::Range;

use super::value::Value;

#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub(super) form: TermKind,
    pub(super) span: Range<usize>,
}

impl Term {
    /// The tensors and the parameters that it names.
    pub fn names(&self) -> Vec<&str> {
        match &self.form {
            TermKind::Name(name) | TermKind::Parameter(name) => vec![name],
            _ => self.parts().into_iter().flat_map(Self::names).collect(),
        }
    }

    /// Whether it indexes, reshapes or transposes a tensor.
    pub fn has_view(&self) -> bool {
        match &self.form {
            TermKind::Index(..) | TermKind::Member(..) => true,
            TermKind::Computed(_) => false,
            _ => self.parts().into_iter().any(Self::has_view),
        }
    }

    fn parts(&self) -> Vec<&Self> {
        let mut parts = Vec::new();
        match &self.form {
            TermKind::Number(_) | TermKind::Name(_) | TermKind::Parameter(_) => {}
            TermKind::Computed(inner) | TermKind::Unary(_, inner) => parts.push(&**inner),
            TermKind::Call(_, arguments) => parts.extend(arguments),
            TermKind::Binary(first, rest) => {
                parts.extend(rest.iter().map(|(_, term)| term).chain([&**first]))
            }
            TermKind::Member(whole, member) => {
                parts.extend(member.arguments.iter().flatten().chain([&**whole]))
            }
            TermKind::Index(whole, subscripts) => {
                parts.push(whole);
                for subscript in subscripts {
                    match subscript {
                        Subscript::At(term) => parts.push(term),
                        Subscript::Slice(bounds) => parts.extend(bounds.iter().flatten()),
                        Subscript::NewAxis | Subscript::Ellipsis => {}
                    }
                }
            }
        }
        parts
    }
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
