//! Reads and writes target files.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use serde_json::{Map, Value, json};

use super::chip::{Setting, Target};
use super::parameter::Parameter;
use crate::evidence::Evidence;
use crate::instruction::Class;
use crate::text::closest;

/// What is wrong with a target's name, file or field.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct TargetError {
    /// The key at fault, with dots between the levels.
    pub key: Option<String>,
    pub message: String,
    pub help: Option<String>,
    /// Whether the value makes sense, but is more than can be simulated.
    pub is_limit: bool,
}

const NAMES: [&str; 4] = ["gc200", "bow", "c600", "gc2"];
const FILES: [&str; 4] = [
    include_str!("../../targets/gc200.json"),
    include_str!("../../targets/bow.json"),
    include_str!("../../targets/c600.json"),
    include_str!("../../targets/gc2.json"),
];
const SLOTS: RangeInclusive<u64> = 1..=1_000_000;

impl Target {
    /// The names of the built-in targets, the default first.
    pub fn names() -> &'static [&'static str] {
        &NAMES
    }

    pub fn builtin(name: &str) -> Result<Self, TargetError> {
        static PARSED: [OnceLock<Target>; NAMES.len()] = [const { OnceLock::new() }; NAMES.len()];
        let Some(index) = NAMES.iter().position(|known| *known == name) else {
            let help = suggest(name, &NAMES, || format!("the built-in targets are {}", NAMES.join(", ")));
            return Err(TargetError {
                key: None,
                message: format!("unknown target `{name}`"),
                help,
                is_limit: false,
            });
        };
        let parse = || {
            let fields: Map<String, Value> =
                serde_json::from_str(FILES[index]).expect("a built-in target is JSON");
            let target =
                if index == 0 { Self::blank().with(&fields) } else { Self::from_json(&fields.into()) };
            target.expect("a built-in target is valid")
        };
        Ok(PARSED[index].get_or_init(parse).clone())
    }

    /// Reads a built-in target's name, or an object of fields that override its `base` (`gc200` by default).
    pub fn from_json(json: &Value) -> Result<Self, TargetError> {
        let fields = match json {
            Value::String(name) => return Self::builtin(name),
            Value::Object(fields) => fields,
            _ => {
                let help =
                    Some(r#"write a name, or an object such as {"base": "gc200", "tiles": 64}"#.to_owned());
                return Err(TargetError {
                    key: None,
                    message: format!("{json} is not a target"),
                    help,
                    is_limit: false,
                });
            }
        };
        let base = fields.get("base").map_or(Ok(NAMES[0]), |name| text("base", name))?;
        let base =
            Self::builtin(base).map_err(|error| TargetError { key: Some("base".to_owned()), ..error })?;
        base.with(fields)
    }

    /// Overrides one field, such as `tiles` or `slots.fdiv`. A bare number counts as inferred.
    pub fn set(&mut self, key: &str, value: &Value) -> Result<(), TargetError> {
        match (key, value) {
            ("name", _) => self.name = text(key, value)?.to_owned(),
            ("description", _) => self.description = text(key, value)?.to_owned(),
            ("base", _) => {
                return Err(error(key, "`base` cannot be overridden", "choose it with `--target`"));
            }
            ("slots", Value::Object(classes)) => {
                for (class, slots) in classes {
                    self.set(&format!("slots.{class}"), slots)?;
                }
            }
            ("slots", _) => return Err(error(key, "`slots` is a table", r#"write it as {"fdiv": 3}"#)),
            _ => {
                let (index, range) = locate(key)?;
                let setting = read_setting(key, value, range)?;
                if index == Parameter::DataPathBits as usize && !setting.value.is_power_of_two() {
                    return Err(error(key, format!("`{key}` must be a power of two"), "try 64 or 128"));
                }
                // A bare number that only repeats the base's value keeps the base's evidence.
                if value.is_object() || setting.value != self.settings[index].value {
                    self.settings[index] = setting;
                }
            }
        }
        Ok(())
    }

    /// Writes every field, in a form that [`from_json`](Self::from_json) reads back.
    pub fn to_json(&self) -> Value {
        let entry = |key: &str, setting: &Setting| {
            let Setting { value, evidence, source } = setting;
            (key.to_owned(), json!({"value": value, "evidence": evidence.name(), "source": &**source}))
        };
        let mut fields = Map::new();
        fields.insert("name".to_owned(), self.name.clone().into());
        fields.insert("description".to_owned(), self.description.clone().into());
        fields
            .extend(Parameter::ALL.iter().map(|&parameter| entry(parameter.key(), self.setting(parameter))));
        let slots = Class::ALL.iter().map(|&class| entry(class.name(), self.slots(class)));
        fields.insert("slots".to_owned(), Value::Object(slots.collect()));
        fields.into()
    }

    fn blank() -> Self {
        let unset = Setting { value: 0, evidence: Evidence::Inferred, source: "".into() };
        let settings = vec![unset; Parameter::ALL.len() + Class::ALL.len()];
        Self { name: String::new(), description: String::new(), settings }
    }

    fn with(mut self, fields: &Map<String, Value>) -> Result<Self, TargetError> {
        for (key, value) in fields.iter().filter(|(key, _)| *key != "base") {
            self.set(key, value)?;
        }
        Ok(self)
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::builtin("gc200").expect("gc200 is built in")
    }
}

/// A key's place among a target's settings, and the values that it may have.
fn locate(key: &str) -> Result<(usize, RangeInclusive<u64>), TargetError> {
    if let Some(&parameter) = Parameter::ALL.iter().find(|parameter| parameter.key() == key) {
        return Ok((parameter as usize, parameter.range()));
    }
    if let Some(class) = key.strip_prefix("slots.").and_then(Class::from_name) {
        return Ok((Parameter::ALL.len() + class as usize, SLOTS));
    }
    let slots: Vec<String> = Class::ALL.iter().map(|class| format!("slots.{}", class.name())).collect();
    let mut keys = vec!["base", "name", "description", "slots"];
    keys.extend(
        Parameter::ALL.iter().map(|parameter| parameter.key()).chain(slots.iter().map(String::as_str)),
    );
    let help = suggest(key, &keys, || "`ipusim targets gc200` prints every field".to_owned());
    Err(TargetError {
        key: Some(key.to_owned()),
        message: format!("unknown target field `{key}`"),
        help,
        is_limit: false,
    })
}

fn read_setting(key: &str, json: &Value, range: RangeInclusive<u64>) -> Result<Setting, TargetError> {
    let mut setting = Setting { value: 0, evidence: Evidence::Inferred, source: "set by the user".into() };
    let Value::Object(fields) = json else {
        return Ok(Setting { value: whole_number(key, json, range)?, ..setting });
    };
    for (field, json) in fields {
        let path = format!("{key}.{field}");
        match field.as_str() {
            "value" => {}
            "source" => setting.source = text(&path, json)?.into(),
            "evidence" => {
                let known = Evidence::ALL.into_iter().find(|evidence| json == evidence.name());
                let unknown =
                    || error(&path, format!("unknown evidence {json}"), "write measured, vendor or inferred");
                setting.evidence = known.ok_or_else(unknown)?;
            }
            _ => {
                let help = "a parameter has `value`, `evidence` and `source`";
                return Err(error(&path, format!("unknown target field `{path}`"), help));
            }
        }
    }
    let value =
        fields.get("value").ok_or_else(|| error(key, format!("`{key}` has no `value`"), "add one"))?;
    Ok(Setting { value: whole_number(key, value, range)?, ..setting })
}

fn whole_number(key: &str, json: &Value, range: RangeInclusive<u64>) -> Result<u64, TargetError> {
    // Every range ends below 2^53, so a float is exact here, and `1.85e9` can be written.
    let number = json.as_f64().or(json.as_bool().filter(|_| *range.end() == 1).map(f64::from));
    let whole = number.filter(|number| number.fract() == 0.0 && *number >= 0.0).map(|number| number as u64);
    whole.filter(|whole| range.contains(whole)).ok_or_else(|| {
        let help = format!("write a whole number from {} to {}", range.start(), range.end());
        let is_limit = key == Parameter::Tiles.key() && whole.is_some_and(|whole| whole > *range.end());
        TargetError { is_limit, ..error(key, format!("the target's `{key}` cannot be {json}"), help) }
    })
}

fn text<'a>(key: &str, json: &'a Value) -> Result<&'a str, TargetError> {
    json.as_str()
        .ok_or_else(|| error(key, format!("the target's `{key}` cannot be {json}"), "write a string"))
}

fn suggest(word: &str, known: &[&str], otherwise: impl FnOnce() -> String) -> Option<String> {
    Some(
        closest(word, known.iter().copied()).map_or_else(otherwise, |near| format!("did you mean `{near}`?")),
    )
}

fn error(key: &str, message: impl Into<String>, help: impl Into<String>) -> TargetError {
    TargetError {
        key: Some(key.to_owned()),
        message: message.into(),
        help: Some(help.into()),
        is_limit: false,
    }
}
