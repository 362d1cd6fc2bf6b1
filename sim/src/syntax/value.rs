//! What a parameter, a literal or a plain JSON value holds.

use std::fmt;

use backend::error::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    /// Wide enough for both `i64` and `u64`.
    Integer(i128),
    Float(f64),
    Bool(bool),
    Text(String),
}

impl Value {
    /// A value as it is typed on a command line: a number or a boolean if it reads as one.
    pub fn from_argument(text: &str) -> Self {
        let text = text.trim();
        match text {
            "true" | "True" => Self::Bool(true),
            "false" | "False" => Self::Bool(false),
            _ => Self::from_digits(text).unwrap_or_else(|| {
                Self::Text(serde_json::from_str(text).unwrap_or_else(|_| text.to_owned()))
            }),
        }
    }

    /// A finite number in decimal, whose digits may be grouped by `_`.
    pub fn from_digits(text: &str) -> Option<Self> {
        if text.contains('_') && !text.starts_with('_') {
            return Self::from_digits(&text.replace('_', ""));
        }
        match text.parse() {
            // An integer has no negative zero.
            Ok(0) if text.starts_with('-') => Some(Self::Float(-0.0)),
            Ok(integer) => Some(Self::Integer(integer)),
            Err(_) => {
                let float = text.parse().ok().filter(|float: &f64| float.is_finite())?;
                if float < 2f64.powi(53) {
                    return Some(Self::Float(float));
                }
                // A float rounds a count past 2^53, such as 1.000000000000000001e18.
                let exact = isa::whole_number(text).filter(|&count| float as u128 != count.into());
                Some(exact.map_or(Self::Float(float), |count| Self::Integer(count.into())))
            }
        }
    }

    /// The number that a word such as `inf` stands for.
    pub fn named_number(word: &str) -> Option<f64> {
        match word {
            "inf" | "Infinity" => Some(f64::INFINITY),
            "-inf" | "-Infinity" => Some(f64::NEG_INFINITY),
            "nan" | "NaN" => Some(f64::NAN),
            _ => None,
        }
    }

    pub fn number(&self) -> Result<f64> {
        match self {
            Self::Integer(integer) => Ok(*integer as f64),
            Self::Float(float) => Ok(*float),
            Self::Text(text) => Self::named_number(text).ok_or_else(|| self.mismatch("a number")),
            Self::Bool(_) => Err(self.mismatch("a number")),
        }
    }

    /// A tensor's element: a number, or a boolean as 0 or 1.
    pub fn element(&self) -> Result<f64> {
        match self {
            Self::Bool(truth) => Ok(u8::from(*truth).into()),
            _ => self.number(),
        }
    }

    /// A whole number that `T` can hold. It may be written as a float, such as `1e6`.
    pub fn whole<T: TryFrom<i128>>(&self) -> Result<T> {
        let integer = match *self {
            Self::Integer(integer) => integer,
            Self::Float(float) if float.fract() == 0.0 => float as i128,
            _ => return Err(self.mismatch("a whole number")),
        };
        T::try_from(integer).map_err(|_| match T::try_from(-1) {
            Err(_) if integer < 0 => self.mismatch("a whole number of 0 or more"),
            _ => Error::invalid(format!("{self} is too large"))
                .with_help(format!("this value has {} bits", 8 * size_of::<T>())),
        })
    }

    pub fn truth(&self) -> Result<bool> {
        match self {
            Self::Bool(truth) => Ok(*truth),
            _ => Err(self.mismatch("`true` or `false`")),
        }
    }

    pub fn text(&self) -> Result<&str> {
        match self {
            Self::Text(text) => Ok(text),
            _ => Err(self.mismatch("a string")),
        }
    }

    pub fn mismatch(&self, expected: &str) -> Error {
        let error = Error::invalid(format!("expected {expected}, found {self}"));
        match self {
            Self::Text(text) if text.contains('$') => {
                error.with_help(format!("to compute a value, write \"$({})\"", text.replace('$', "")))
            }
            Self::Text(text) if !matches!(Self::from_argument(text), Self::Text(_)) => {
                error.with_help("leave out the quotes")
            }
            _ => error,
        }
    }

    /// `None` for a list, an object or `null`.
    pub fn from_json(json: &serde_json::Value) -> Option<Self> {
        match json {
            serde_json::Value::Bool(truth) => Some(Self::Bool(*truth)),
            serde_json::Value::String(text) => Some(Self::Text(text.clone())),
            serde_json::Value::Number(number) => {
                number.as_i128().map(Self::Integer).or_else(|| number.as_f64().map(Self::Float))
            }
            _ => None,
        }
    }

    /// What a key is set to from outside a file.
    pub fn of_setting(key: &str, json: &serde_json::Value) -> Result<Self> {
        Self::from_json(json).ok_or_else(|| {
            Error::invalid(format!("cannot set `{key}` to {json}"))
                .with_help("give a number, a string or a boolean")
        })
    }

    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Integer(integer) => {
                serde_json::Number::from_i128(*integer).map_or_else(|| (*integer as f64).into(), Into::into)
            }
            Self::Float(float) if float.is_finite() => (*float).into(),
            Self::Float(float) => float.to_string().to_lowercase().into(),
            Self::Bool(truth) => (*truth).into(),
            Self::Text(text) => text.as_str().into(),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(integer) => write!(f, "{integer}"),
            Self::Float(float) => write!(f, "{float:?}"),
            Self::Bool(truth) => write!(f, "{truth}"),
            Self::Text(text) => write!(f, "{text:?}"),
        }
    }
}
