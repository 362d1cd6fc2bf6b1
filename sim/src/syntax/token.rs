//! Cuts text into tokens.

use std::ops::Range;

use backend::error::{Error, Result};

use super::value::Value;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Number(Value),
    Word(&'a str),
    /// A name in backticks, where two backticks stand for one.
    Quoted(String),
    /// `$name`, without the `$`.
    Parameter(&'a str),
    Symbol(&'static str),
    End,
}

/// Longest first, so that `**` is not read as two `*`.
const SYMBOLS: &[&str] = &[
    "...", "$(", "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+", "-", "*", "/", "%", "&",
    "|", "^", "~", "<", ">", "(", ")", "[", "]", ",", ":", ".",
];

/// The first token at or after byte `from`, and its span.
pub(super) fn next_token(text: &str, from: usize) -> Result<(Token<'_>, Range<usize>)> {
    let rest = text[from..].trim_start();
    let start = text.len() - rest.len();
    let fail = |error: Error, length: usize| error.spanning(start..start + length);
    let Some(first) = rest.chars().next() else { return Ok((Token::End, start..start)) };

    let (token, length) = if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit())
    {
        let digits = &rest[..number_length(rest)];
        let bad = || fail(Error::invalid(format!("`{digits}` is not a number")), digits.len());
        (Token::Number(number(digits).ok_or_else(bad)?), digits.len())
    } else if let length @ 1.. = word_length(rest) {
        (Token::Word(&rest[..length]), length)
    } else if first == '$'
        && let length @ 1.. = word_length(&rest[1..])
    {
        (Token::Parameter(&rest[1..=length]), 1 + length)
    } else if first == '`' {
        let unclosed = || fail(Error::invalid("this backtick is never closed"), 1);
        let length = quoted_length(rest).ok_or_else(unclosed)?;
        (Token::Quoted(rest[1..length - 1].replace("``", "`")), length)
    } else if let Some(symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
        (Token::Symbol(symbol), symbol.len())
    } else {
        let help = match first {
            '=' => "compare with `==`; the result goes to `out`",
            '!' => "write `not`",
            '?' => "write `where(condition, a, b)`",
            '@' => "a matrix product is the op `matmul`",
            '$' => "a parameter is `$name` or `$(expression)`",
            _ => "put a name that is not an identifier in backticks",
        };
        return Err(fail(Error::invalid(format!("unexpected `{first}`")).with_help(help), first.len_utf8()));
    };
    Ok((token, start..start + length))
}

/// The bytes of the identifier that `text` starts with.
pub(super) fn word_length(text: &str) -> usize {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return 0;
    }
    text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len())
}

/// Takes in any letters that follow, so that `2x` is one bad number.
fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let continues = |at: usize| match bytes[at] {
        b'+' | b'-' => matches!(bytes[at - 1], b'e' | b'E') && !text.starts_with("0x"),
        byte => byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_'),
    };
    (1..bytes.len()).find(|&at| !continues(at)).unwrap_or(bytes.len())
}

fn number(digits: &str) -> Option<Value> {
    let radix = match digits.get(..2) {
        Some("0x") => 16,
        Some("0b") => 2,
        _ => return Value::from_digits(digits),
    };
    i128::from_str_radix(&digits[2..].replace('_', ""), radix).ok().map(Value::Integer)
}

fn quoted_length(text: &str) -> Option<usize> {
    let mut end = 0;
    while text[end..].starts_with('`') {
        end += text[end + 1..].find('`')? + 2;
    }
    Some(end)
}
