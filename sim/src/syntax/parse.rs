//! Parses text into a tree of terms, with Python's precedence.

use std::ops::Range;

use backend::error::{Error, Result};
use backend::limits::CHAINED_OPERATORS;

use super::term::{Attribute, Operator, Subscript, Term, TermKind};
use super::token::{Token, next_token};

/// Parses a view, an expression or a reference to a parameter.
pub(crate) fn parse(text: &str) -> Result<Term> {
    let mut parser = Parser::new(text, 0)?;
    let term = parser.term(0)?;
    match parser.token {
        Token::End => Ok(term),
        _ => Err(parser.unexpected("an operator or the end")),
    }
}

/// Parses the `$(...)` at byte `from`, and does not look past it.
pub(super) fn parse_computed(text: &str, from: usize) -> Result<Term> {
    let mut parser = Parser::new(text, from + "$(".len())?;
    let inner = parser.term(0)?;
    match parser.token {
        Token::Symbol(")") => {
            Ok(Term { span: from..parser.span.end, form: TermKind::Computed(inner.into()) })
        }
        _ => Err(parser.unexpected("`)`")),
    }
}

const NOT: u8 = 3;
const COMPARISON: u8 = 4;
const SIGN: u8 = 11;
const POWER: u8 = 12;
const MAX_BRACKETS: usize = 200;
const MAX_OPERATORS: usize = 4096;

/// The function and precedence of an infix operator.
fn infix(token: &Token) -> Option<(&'static str, u8)> {
    let (Token::Word(text) | Token::Symbol(text)) = *token else { return None };
    Some(match text {
        "or" | "||" => ("logical_or", 1),
        "and" | "&&" => ("logical_and", 2),
        "<" => ("less", COMPARISON),
        "<=" => ("less_equal", COMPARISON),
        ">" => ("greater", COMPARISON),
        ">=" => ("greater_equal", COMPARISON),
        "==" => ("equal", COMPARISON),
        "!=" => ("not_equal", COMPARISON),
        "|" => ("bitwise_or", 5),
        "^" => ("bitwise_xor", 6),
        "&" => ("bitwise_and", 7),
        "<<" => ("left_shift", 8),
        ">>" => ("right_shift", 8),
        "+" => ("add", 9),
        "-" => ("subtract", 9),
        "*" => ("multiply", 10),
        "/" => ("divide", 10),
        "//" => ("floor_divide", 10),
        "%" => ("fmod", 10),
        "**" => ("power", POWER),
        _ => return None,
    })
}

struct Parser<'a> {
    text: &'a str,
    token: Token<'a>,
    span: Range<usize>,
    previous_end: usize,
    /// How many terms, and how many brackets, the next token is inside.
    nesting: usize,
    brackets: usize,
    operators: usize,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, from: usize) -> Result<Self> {
        let (token, span) = next_token(text, from)?;
        Ok(Self { text, token, span, previous_end: from, nesting: 0, brackets: 0, operators: 0 })
    }

    /// A term whose operators all have at least this precedence.
    fn term(&mut self, loosest: u8) -> Result<Term> {
        self.descend()?;
        let start = self.span.start;
        let first = self.prefixed()?;
        let mut rest = Vec::new();
        let mut compared = false;
        while let Some((function, precedence)) = infix(&self.token).filter(|&(_, p)| p >= loosest) {
            if precedence == COMPARISON && std::mem::replace(&mut compared, true) {
                let error = Error::invalid("comparisons cannot be chained");
                return Err(error.with_help("write `(a < b) & (b < c)`").spanning(self.span.clone()));
            }
            self.operators += 1;
            if self.operators > MAX_OPERATORS {
                return Err(self.too_much(format!("this has more than {MAX_OPERATORS} operators")));
            }
            let operator = Operator { function, span: self.span.clone() };
            self.advance()?;
            rest.push((operator, self.term(if precedence == POWER { SIGN } else { precedence + 1 })?));
        }
        self.nesting -= 1;
        Ok(if rest.is_empty() { first } else { self.finish(start, TermKind::Binary(first.into(), rest)) })
    }

    fn prefixed(&mut self) -> Result<Term> {
        let (function, precedence) = match self.token {
            Token::Word("not") => ("logical_not", NOT),
            Token::Symbol("-") => ("negative", SIGN),
            Token::Symbol("+") => ("positive", SIGN),
            Token::Symbol("~") => ("invert", SIGN),
            _ => return self.postfixed(),
        };
        let span = self.span.clone();
        self.advance()?;
        let operand = self.term(precedence)?;
        Ok(self.finish(span.start, TermKind::Unary(Operator { function, span }, operand.into())))
    }

    fn postfixed(&mut self) -> Result<Term> {
        let (start, nesting) = (self.span.start, self.nesting);
        let mut term = self.atom()?;
        loop {
            let form = if self.accept("[")? {
                if self.token == Token::Symbol("]") {
                    return Err(self.unexpected("an index"));
                }
                TermKind::Index(term.into(), self.list("]", Self::subscript)?)
            } else if self.accept("(")? {
                TermKind::Call(term.into(), self.list(")", |parser| parser.term(0))?)
            } else if self.accept(".")? {
                TermKind::Member(term.into(), self.member()?)
            } else {
                self.nesting = nesting;
                return Ok(term);
            };
            self.descend()?;
            term = self.finish(start, form);
        }
    }

    fn atom(&mut self) -> Result<Term> {
        let start = self.span.start;
        let form = match &self.token {
            Token::Number(value) => TermKind::Number(value.clone()),
            Token::Word(word) if infix(&self.token).is_none() => TermKind::Name((*word).to_owned()),
            Token::Quoted(name) => TermKind::Name(name.clone()),
            Token::Parameter(name) => TermKind::Parameter((*name).to_owned()),
            &Token::Symbol(bracket @ ("(" | "$(")) => {
                self.advance()?;
                let inner = self.term(0)?;
                self.expect(")")?;
                return Ok(if bracket == "(" {
                    inner
                } else {
                    self.finish(start, TermKind::Computed(inner.into()))
                });
            }
            _ => return Err(self.unexpected("a name or a number")),
        };
        self.advance()?;
        Ok(self.finish(start, form))
    }

    fn member(&mut self) -> Result<Attribute> {
        let Token::Word(name) = self.token else {
            return Err(self.unexpected("`T`, `reshape` or `transpose`"));
        };
        let span = self.span.clone();
        self.advance()?;
        let arguments = if self.accept("(")? { Some(self.axes()?) } else { None };
        Ok(Attribute { name: name.to_owned(), arguments, span })
    }

    /// As in NumPy, `reshape(2, 3)`, `reshape((2, 3))` and `reshape([2, 3])` are the same.
    fn axes(&mut self) -> Result<Vec<Term>> {
        for (open, close) in [("(", ")"), ("[", "]")] {
            if self.token == Token::Symbol(open) && self.is_whole_argument()? {
                self.advance()?;
                let axes = self.list(close, |parser| parser.term(0))?;
                return self.expect(")").map(|()| axes);
            }
        }
        self.list(")", |parser| parser.term(0))
    }

    /// Whether the bracket that opens here closes right before a `)`.
    fn is_whole_argument(&self) -> Result<bool> {
        let (mut open, mut at) = (1, self.span.end);
        loop {
            let (token, span) = next_token(self.text, at)?;
            match token {
                _ if open == 0 => return Ok(token == Token::Symbol(")")),
                Token::Symbol("(" | "$(" | "[") => open += 1,
                Token::Symbol(")" | "]") => open -= 1,
                Token::End => return Ok(false),
                _ => {}
            }
            at = span.end;
        }
    }

    fn subscript(&mut self) -> Result<Subscript> {
        if self.accept("...")? {
            return Ok(Subscript::Ellipsis);
        }
        let was_none = self.token == Token::Word("None");
        let start = self.bound()?;
        if self.accept(":")? {
            let stop = self.bound()?;
            let step = if self.accept(":")? { self.bound()? } else { None };
            return Ok(Subscript::Slice(Box::new([start, stop, step])));
        }
        match start {
            Some(index) => Ok(Subscript::At(index)),
            None if was_none => Ok(Subscript::NewAxis),
            None => Err(self.unexpected("an index")),
        }
    }

    fn bound(&mut self) -> Result<Option<Term>> {
        match self.token {
            Token::Symbol(":" | "," | "]") | Token::End => Ok(None),
            Token::Word("None") => self.advance().map(|()| None),
            _ => self.term(0).map(Some),
        }
    }

    fn list<T>(&mut self, close: &'static str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while self.token != Token::Symbol(close) {
            items.push(item(self)?);
            if !self.accept(",")? {
                break;
            }
        }
        self.expect(close).map(|()| items)
    }

    fn descend(&mut self) -> Result<()> {
        self.nesting += 1;
        // A term nests once for each operator of a chain and each bracket round it, and once for itself.
        if self.nesting > CHAINED_OPERATORS + self.brackets + 1 {
            return Err(self.too_much(format!("this is more than {CHAINED_OPERATORS} operations deep")));
        }
        Ok(())
    }

    fn too_much(&self, message: String) -> Error {
        Error::limit(message).with_help("split it over several ops").spanning(self.span.clone())
    }

    fn advance(&mut self) -> Result<()> {
        match self.token {
            Token::Symbol("(" | "$(" | "[") if self.brackets == MAX_BRACKETS => {
                return Err(self.too_much(format!("brackets are nested more than {MAX_BRACKETS} deep")));
            }
            Token::Symbol("(" | "$(" | "[") => self.brackets += 1,
            Token::Symbol(")" | "]") => self.brackets = self.brackets.saturating_sub(1),
            _ => {}
        }
        self.previous_end = self.span.end;
        (self.token, self.span) = next_token(self.text, self.span.end)?;
        Ok(())
    }

    fn accept(&mut self, symbol: &'static str) -> Result<bool> {
        if self.token == Token::Symbol(symbol) { self.advance().map(|()| true) } else { Ok(false) }
    }

    fn expect(&mut self, symbol: &'static str) -> Result<()> {
        if self.accept(symbol)? { Ok(()) } else { Err(self.unexpected(&format!("`{symbol}`"))) }
    }

    fn finish(&self, start: usize, form: TermKind) -> Term {
        Term { form, span: start..self.previous_end }
    }

    fn unexpected(&self, expected: &str) -> Error {
        let found = match self.token {
            Token::End => "the end".to_owned(),
            _ => format!("`{}`", &self.text[self.span.clone()]),
        };
        Error::invalid(format!("expected {expected}, found {found}")).spanning(self.span.clone())
    }
}
