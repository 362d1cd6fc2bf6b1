//! A JSON value that knows where it stands in its file.

use std::ops::Range;

use backend::error::{Error, Result};
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::ParseErrorKind;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use rustc_hash::FxHashSet;

use crate::syntax::Value;

#[derive(Clone, Debug)]
pub(crate) struct Json {
    pub content: Content,
    /// Bytes of the file; empty for a value that came from no file.
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Null,
    Plain(Value),
    List(Vec<Json>),
    Object(Vec<Member>),
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub key: String,
    pub key_span: Range<usize>,
    pub value: Json,
}

impl Json {
    /// Parses JSON with comments and trailing commas, and with the `NaN` and `Infinity` that Python writes.
    pub fn parse(text: &str) -> Result<Self> {
        let options = ParseOptions {
            allow_comments: true,
            allow_trailing_commas: true,
            allow_non_finite_numbers: true,
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_extended_string_escapes: false,
        };
        let parsed =
            jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options).map_err(|error| {
                let mut what = error.kind().to_string();
                what[..1].make_ascii_lowercase();
                let cause = match error.kind() {
                    ParseErrorKind::NestingDepthExceeded => {
                        Error::limit("lists and objects are nested more than 512 deep")
                    }
                    _ => Error::invalid(format!("invalid JSON: {what}")),
                };
                cause.spanning(error.range().start..error.range().end)
            })?;
        Self::from_tree(parsed.value.ok_or_else(|| Error::invalid("the file is empty").spanning(0..0))?)
    }

    fn from_tree(tree: ast::Value) -> Result<Self> {
        let span = tree.start()..tree.end();
        let content = match tree {
            ast::Value::NullKeyword(_) => Content::Null,
            ast::Value::BooleanLit(truth) => Content::Plain(Value::Bool(truth.value)),
            ast::Value::StringLit(text) => Content::Plain(Value::Text(text.value.into_owned())),
            ast::Value::NumberLit(ast::NumberLit { value: digits, .. }) => Content::Plain(
                Value::from_digits(digits)
                    .or_else(|| Value::named_number(digits).map(Value::Float))
                    .ok_or_else(|| Error::invalid("this number is out of range").spanning(span.clone()))?,
            ),
            ast::Value::Array(list) => {
                Content::List(list.elements.into_iter().map(Self::from_tree).collect::<Result<_>>()?)
            }
            ast::Value::Object(object) => Content::Object(Self::members_of(object)?),
        };
        Ok(Self { content, span })
    }

    fn members_of(object: ast::Object) -> Result<Vec<Member>> {
        let mut members = Vec::with_capacity(object.properties.len());
        for property in object.properties {
            let key_span = property.name.start()..property.name.end();
            let value = Self::from_tree(property.value)?;
            members.push(Member { key: property.name.into_string(), key_span, value });
        }
        let mut seen = FxHashSet::default();
        if let Some(again) = members.iter().find(|member| !seen.insert(&member.key)) {
            let error = Error::invalid(format!("duplicate key `{}`", again.key));
            return Err(again.blame(error.with_help("remove or rename one of the two")));
        }
        Ok(members)
    }

    pub fn from_serde(value: &serde_json::Value) -> Self {
        let member = |(key, value): (&String, _)| Member {
            key: key.clone(),
            key_span: 0..0,
            value: Self::from_serde(value),
        };
        let content = match value {
            serde_json::Value::Array(items) => Content::List(items.iter().map(Self::from_serde).collect()),
            serde_json::Value::Object(members) => Content::Object(members.iter().map(member).collect()),
            _ => Value::from_json(value).map_or(Content::Null, Content::Plain),
        };
        Self { content, span: 0..0 }
    }

    /// The same tree, with `plain` giving the value of each leaf.
    pub fn to_serde(&self, plain: &dyn Fn(&Self) -> Result<Value>) -> Result<serde_json::Value> {
        match &self.content {
            Content::Null => Ok(serde_json::Value::Null),
            Content::Plain(_) => Ok(plain(self)?.to_json()),
            Content::List(items) => items.iter().map(|item| item.to_serde(plain)).collect(),
            Content::Object(members) => {
                members.iter().map(|member| Ok((member.key.clone(), member.value.to_serde(plain)?))).collect()
            }
        }
    }

    pub fn member(&self, key: &str) -> Option<&Member> {
        let Content::Object(members) = &self.content else { return None };
        members.iter().find(|member| member.key == key)
    }

    /// A member's value. `null` is the same as leaving the key out.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.member(key).map(|member| &member.value).filter(|value| !matches!(value.content, Content::Null))
    }

    pub fn as_text(&self) -> Option<&str> {
        match &self.content {
            Content::Plain(Value::Text(text)) => Some(text),
            _ => None,
        }
    }

    /// A number, a string or a boolean, just as it is written.
    pub fn plain(&self, expected: &str) -> Result<&Value> {
        match &self.content {
            Content::Plain(value) => Ok(value),
            _ => Err(self.mismatch(expected)),
        }
    }

    pub fn list(&self) -> Result<&[Self]> {
        match &self.content {
            Content::List(items) => Ok(items),
            _ => Err(self.mismatch("a list")),
        }
    }

    pub fn members(&self) -> Result<&[Member]> {
        match &self.content {
            Content::Object(members) => Ok(members),
            _ => Err(self.mismatch("an object")),
        }
    }

    pub fn mismatch(&self, expected: &str) -> Error {
        let found = match &self.content {
            Content::Null => "null".to_owned(),
            Content::Plain(value) => value.to_string(),
            Content::List(items) => format!("a list of {}", items.len()),
            Content::Object(_) => "an object".to_owned(),
        };
        self.blame(Error::invalid(format!("expected {expected}, found {found}")))
    }

    /// Points an error at this value, or at its member that the error names, unless it has a place already.
    pub fn blame(&self, mut error: Error) -> Error {
        let field = error.take_field();
        let culprit = field
            .iter()
            .flat_map(|path| path.split('.'))
            .fold(self, |json, key| json.get(key).unwrap_or(json));
        error.spanning(culprit.span.clone())
    }

    /// Moves an error from its place within this string's text to the same place in the file.
    pub fn blame_within(&self, error: Error) -> Error {
        let verbatim = self.as_text().is_some_and(|text| text.len() + "\"\"".len() == self.span.len());
        let start = self.span.start + 1;
        let inner = error.span().filter(|_| verbatim);
        error
            .spanning_instead(inner.map_or(self.span.clone(), |inner| start + inner.start..start + inner.end))
    }
}

impl Member {
    /// Points an error at the key, unless it has a place already.
    pub fn blame(&self, error: Error) -> Error {
        error.spanning(self.key_span.clone())
    }
}
