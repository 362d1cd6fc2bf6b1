//! Computes with parameters, as Python would.

use std::cmp::Ordering;

use backend::error::{Error, Result};
use backend::limits::SUBSTITUTED_BYTES;

use super::parse::parse_computed;
use super::term::{Term, TermKind};
use super::token::word_length;
use super::value::Value;

/// Where `$name` is looked up.
pub(crate) trait Parameters {
    /// A field of the target has a name such as `target.tiles`.
    fn parameter(&self, name: &str) -> Result<Value>;
}

/// Whether a whole string is `$name` or `$(...)`, and so stands for another value.
pub(crate) fn is_reference(text: &str) -> bool {
    text.strip_prefix('$').is_some_and(|rest| {
        rest.starts_with('(')
            || (!rest.is_empty() && rest.split('.').all(|word| word_length(word) == word.len()))
    })
}

/// The value of a term in which every name is a parameter.
pub(crate) fn evaluate(term: &Term, parameters: &dyn Parameters) -> Result<Value> {
    let value = match &term.form {
        TermKind::Number(value) => Ok(value.clone()),
        TermKind::Parameter(name) => parameters.parameter(name),
        TermKind::Name(name) => parameters.parameter(name).or_else(|error| literal(name).ok_or(error)),
        TermKind::Computed(inner) => evaluate(inner, parameters),
        TermKind::Member(..) => {
            field_name(term).ok_or_else(not_constant).and_then(|name| parameters.parameter(&name))
        }
        TermKind::Unary(operator, operand) => unary(operator.function, evaluate(operand, parameters)?),
        TermKind::Binary(first, rest) => {
            rest.iter().try_fold(evaluate(first, parameters)?, |left, (operator, right)| {
                binary(operator.function, &left, &evaluate(right, parameters)?)
                    .map_err(|error| error.spanning(operator.span.clone()))
            })
        }
        TermKind::Call(function, arguments) => {
            let TermKind::Name(name) = &function.form else {
                return Err(not_constant().spanning(term.span.clone()));
            };
            let arguments: Result<Vec<_>> = arguments.iter().map(|term| evaluate(term, parameters)).collect();
            call(name, &arguments?).map_err(|error| error.spanning(function.span.clone()))
        }
        TermKind::Index(..) => Err(not_constant()),
    };
    value.map_err(|error| error.spanning(term.span.clone()))
}

/// Replaces each `$(...)` in free text, and each `$name` that is a parameter.
pub(crate) fn interpolate(text: &str, parameters: &dyn Parameters) -> Result<String> {
    let (mut result, mut done, mut substituted) = (String::new(), 0, 0);
    while let Some(dollar) = text[done..].find('$').map(|offset| done + offset) {
        result += &text[done..dollar];
        let value = if text[dollar..].starts_with("$(") {
            let term = parse_computed(text, dollar)?;
            done = term.span.end;
            Some(evaluate(&term, parameters)?)
        } else {
            done = dollar + 1 + word_length(&text[dollar + 1..]);
            parameters.parameter(&text[dollar + 1..done]).ok()
        };
        match value {
            Some(Value::Text(text)) => {
                substituted += text.len();
                check_substituted(substituted)?;
                result += &text;
            }
            Some(value) => result += &value.whole::<i128>().map_or(value.to_string(), |n| n.to_string()),
            None => result += &text[dollar..done],
        }
    }
    Ok(result + &text[done..])
}

pub(super) fn check_substituted(bytes: usize) -> Result<()> {
    if bytes > SUBSTITUTED_BYTES {
        let most = traces::text::bytes(SUBSTITUTED_BYTES as u64);
        return Err(Error::limit(format!("string parameters put more than {most} of text here"))
            .with_help("split it over several ops"));
    }
    Ok(())
}

/// The value of a word that needs no declaration.
pub(super) fn literal(word: &str) -> Option<Value> {
    match word {
        "true" | "True" => Some(Value::Bool(true)),
        "false" | "False" => Some(Value::Bool(false)),
        _ => Value::named_number(word).map(Value::Float),
    }
}

/// The dotted name of a field of the target.
pub(super) fn field_name(term: &Term) -> Option<String> {
    match &term.form {
        TermKind::Name(name) | TermKind::Parameter(name) if name == "target" => Some(name.clone()),
        TermKind::Member(owner, member) if member.arguments.is_none() => {
            Some(format!("{}.{}", field_name(owner)?, member.name))
        }
        _ => None,
    }
}

fn not_constant() -> Error {
    Error::invalid("this cannot be computed from parameters")
        .with_help("use `+ - * / // %`, `ceil_div`, `min`, `max`, other parameters and `target.tiles`")
}

pub(super) fn call(function: &str, arguments: &[Value]) -> Result<Value> {
    const FUNCTIONS: [&str; 3] = ["ceil_div", "min", "max"];
    match (function, arguments) {
        ("ceil_div", [left, right]) => {
            unary("negative", binary("floor_divide", &unary("negative", left.clone())?, right)?)
        }
        ("min" | "max", [first, rest @ ..]) => rest.iter().try_fold(first.clone(), |best, next| {
            let better = if function == "min" { Ordering::Less } else { Ordering::Greater };
            Ok(if compare(next, &best)? == Some(better) { next.clone() } else { best })
        }),
        _ if FUNCTIONS.contains(&function) => {
            Err(Error::invalid(format!("`{function}` takes two arguments, not {}", arguments.len())))
        }
        _ => Err(Error::unknown("function of parameters", function, FUNCTIONS)),
    }
}

fn unary(function: &str, operand: Value) -> Result<Value> {
    match (function, &operand) {
        ("logical_not", _) => Ok(Value::Bool(!operand.truth()?)),
        ("invert", _) => Ok(Value::Integer(!operand.whole::<i128>()?)),
        ("negative", _) => binary("multiply", &Value::Integer(-1), &operand),
        _ => operand.number().map(|_| operand),
    }
}

fn compare(left: &Value, right: &Value) -> Result<Option<Ordering>> {
    Ok(match (left, right) {
        (Value::Integer(left), Value::Integer(right)) => Some(left.cmp(right)),
        (Value::Text(left), Value::Text(right)) => Some(left.cmp(right)),
        _ => left.element()?.partial_cmp(&right.element()?),
    })
}

pub(super) fn binary(function: &str, left: &Value, right: &Value) -> Result<Value> {
    let holds = |test: fn(Ordering) -> bool| Ok(Value::Bool(compare(left, right)?.is_some_and(test)));
    match function {
        "less" => holds(Ordering::is_lt),
        "less_equal" => holds(Ordering::is_le),
        "greater" => holds(Ordering::is_gt),
        "greater_equal" => holds(Ordering::is_ge),
        "equal" => holds(Ordering::is_eq),
        "not_equal" => Ok(Value::Bool(compare(left, right)? != Some(Ordering::Equal))),
        "logical_and" => Ok(Value::Bool(left.truth()? & right.truth()?)),
        "logical_or" => Ok(Value::Bool(left.truth()? | right.truth()?)),
        "divide" | "floor_divide" | "fmod" if right.element()? == 0.0 => {
            Err(Error::invalid("division by zero"))
        }
        _ => match (left, right) {
            (&Value::Integer(left), &Value::Integer(right)) => integers(function, left, right),
            _ => floats(function, left.element()?, right.element()?),
        },
    }
}

fn integers(function: &str, left: i128, right: i128) -> Result<Value> {
    let remainder = left.checked_rem(right);
    // Python rounds a quotient down, where Rust rounds it toward zero.
    let rounded_up = remainder.is_some_and(|rest| rest != 0 && (rest < 0) != (right < 0));
    let exponent = u32::try_from(right).ok();
    let result = match function {
        "add" => left.checked_add(right),
        "subtract" => left.checked_sub(right),
        "multiply" => left.checked_mul(right),
        "divide" if remainder == Some(0) => left.checked_div(right),
        "floor_divide" => left.checked_div(right).map(|quotient| quotient - i128::from(rounded_up)),
        "fmod" => remainder.map(|rest| if rounded_up { rest + right } else { rest }),
        "power" if right >= 0 => exponent.and_then(|exponent| left.checked_pow(exponent)),
        "left_shift" => exponent.and_then(|bits| left.checked_mul(2i128.checked_pow(bits)?)),
        "right_shift" => exponent.map(|bits| left >> bits.min(127)),
        "bitwise_and" => Some(left & right),
        "bitwise_or" => Some(left | right),
        "bitwise_xor" => Some(left ^ right),
        _ => return floats(function, left as f64, right as f64),
    };
    result.map(Value::Integer).ok_or_else(out_of_range)
}

fn floats(function: &str, left: f64, right: f64) -> Result<Value> {
    let result = match function {
        "add" => left + right,
        "subtract" => left - right,
        "multiply" => left * right,
        "divide" => left / right,
        "floor_divide" => (left / right).floor(),
        "fmod" => left - right * (left / right).floor(),
        "power" => libm::pow(left, right),
        _ => return integers(function, Value::Float(left).whole()?, Value::Float(right).whole()?),
    };
    let overflowed = !result.is_finite() && left.is_finite() && right.is_finite();
    match function {
        _ if overflowed => Err(out_of_range()),
        "floor_divide" if result.abs() < u64::MAX as f64 => Ok(Value::Integer(result as i128)),
        _ => Ok(Value::Float(result)),
    }
}

fn out_of_range() -> Error {
    Error::invalid("the result is out of range")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::parse;

    struct Seven;

    impl Parameters for Seven {
        fn parameter(&self, name: &str) -> Result<Value> {
            match name {
                "n" | "target.tiles" => Ok(Value::Integer(7)),
                _ => Err(Error::unknown("parameter", name, ["n"])),
            }
        }
    }

    fn computed(text: &str) -> Result<String> {
        Ok(evaluate(&parse(text)?, &Seven)?.to_string())
    }

    #[test]
    fn arithmetic_is_pythons() {
        for (text, expected) in [
            ("$(1 + 2 * n)", "15"),
            ("$(n - 2 - 1)", "4"),
            ("$(n / 2)", "3.5"),
            ("$(14 / $n)", "2"),
            ("$(-n // 2)", "-4"),
            ("$(-n % 3)", "2"),
            ("$(n % -3)", "-2"),
            ("$(-2 ** 2)", "-4"),
            ("$(2 ** 3 ** 2)", "512"),
            ("$(2 ** -1)", "0.5"),
            ("$(1 << 2 + 1 | 1)", "9"),
            ("$(not n > 8 and n == 7)", "true"),
            ("$(ceil_div(target.tiles, 2))", "4"),
            ("$(max(1, n, 2.5) + min(1e1, 0x10))", "17.0"),
        ] {
            assert_eq!(computed(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn an_error_spans_its_cause() {
        for (text, cause, message) in [
            ("$(n // 0)", "//", "division by zero"),
            ("$(1 + m)", "m", "unknown parameter `m`"),
            ("$(10 ** 99)", "**", "the result is out of range"),
            ("$(1 < n <= 9)", "<=", "comparisons cannot be chained"),
            ("$(2n)", "2n", "`2n` is not a number"),
            ("$(n", "", "expected `)`, found the end"),
        ] {
            let error = computed(text).unwrap_err();
            assert_eq!((&text[error.span().unwrap()], error.message()), (cause, message));
        }
    }

    #[test]
    fn deep_nesting_is_refused_and_a_long_sum_is_not() {
        for text in ["(".repeat(100_000), "-".repeat(100_000), format!("n{}", ".T".repeat(100_000))] {
            assert_eq!(computed(&text).unwrap_err().kind(), crate::ErrorKind::Limit);
        }
        assert_eq!(computed(&format!("0{}", " + 1".repeat(4000))).unwrap(), "4000");
    }

    #[test]
    fn free_text_keeps_what_is_no_parameter() {
        assert_eq!(interpolate("rpt $(n * 2) { ld $m0, $n } $", &Seven).unwrap(), "rpt 14 { ld $m0, 7 } $");
    }
}
