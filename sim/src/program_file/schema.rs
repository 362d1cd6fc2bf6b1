//! The JSON Schema of the program file, made from the tables that files are checked against.

use serde_json::{Map, Value, json};

use super::block::COMMON;
use super::form::{Form, Key};
use super::node::OpEntry;
use super::op_table::OP_TABLE;
use super::outline;

pub(crate) fn schema() -> Value {
    let ops = || OP_TABLE.iter().copied().flatten();
    let variant = |op: &OpEntry| {
        let mut fields = object(&[COMMON, op.keys]);
        fields["description"] = op.about.into();
        json!({"if": {"properties": {"op": {"const": op.name}}, "required": ["op"]}, "then": fields})
    };
    let mut schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "ipusim program",
        "allowComments": true,
        "allowTrailingCommas": true,
    });
    for (key, value) in object(&[outline::KEYS]).as_object().into_iter().flatten() {
        schema[key] = value.clone();
    }
    schema["properties"]["format"]["const"] = outline::FORMAT.into();
    schema["anyOf"] = json!([{"required": ["program"]}, {"required": ["model"]}]);
    schema["definitions"] = json!({
        "parameter": {"description": "A parameter, `$name`, or a computed one, `$(expression)`", "type": "string", "pattern": "^\\$"},
        "elements": {"type": "array", "items": {"anyOf": [describe(Form::Number), {"type": "boolean"}, reference("elements")]}},
        "op": {
            "type": "object",
            "required": ["op"],
            "properties": {"op": {"anyOf": [{"enum": ops().map(|op| op.name).collect::<Value>()}, reference("parameter")]}},
            "allOf": ops().map(variant).collect::<Value>(),
        },
    });
    schema
}

fn describe(form: Form) -> Value {
    let or_parameter = |plain: Value| json!({"anyOf": [plain, reference("parameter")]});
    match form {
        Form::Number => {
            json!({"anyOf": [{"type": "number"}, {"enum": ["nan", "inf", "-inf", "NaN", "Infinity", "-Infinity"]}, reference("parameter")]})
        }
        Form::Integer => or_parameter(json!({"type": "integer"})),
        Form::Bool => or_parameter(json!({"type": "boolean"})),
        Form::Text => json!({"type": "string"}),
        Form::Choice(names) => or_parameter(json!({"enum": names()})),
        Form::List(item) => json!({"type": "array", "items": describe(*item)}),
        Form::Tuple(length) => {
            json!({"type": "array", "items": describe(Form::Integer), "minItems": length, "maxItems": length})
        }
        Form::Elements => reference("elements"),
        Form::Map(value) => json!({"type": "object", "additionalProperties": describe(*value)}),
        Form::Object(keys) => object(&[keys]),
        Form::OneOf(keys) => {
            let mut schema = object(&[keys]);
            let is_given = |key: &Key| json!({"required": [key.name], "properties": {key.name: {"not": {"type": "null"}}}});
            schema["oneOf"] = keys.iter().map(is_given).collect();
            schema
        }
        Form::Either(forms) => json!({"anyOf": forms.iter().copied().map(describe).collect::<Value>()}),
        Form::Op => reference("op"),
        Form::Any => json!({}),
    }
}

fn object(tables: &[&[Key]]) -> Value {
    let keys = || tables.iter().copied().flatten();
    let property = |key: &Key| {
        // `null` is the same as leaving a key out.
        let schema = describe(key.form);
        let mut schema = if key.required { schema } else { json!({"anyOf": [schema, {"type": "null"}]}) };
        schema["description"] = key.about.into();
        (key.name.to_owned(), schema)
    };
    json!({
        "type": "object",
        "properties": keys().map(property).collect::<Map<_, _>>(),
        "required": keys().filter(|key| key.required).map(|key| key.name).collect::<Value>(),
        "additionalProperties": false,
    })
}

fn reference(definition: &str) -> Value {
    json!({"$ref": format!("#/definitions/{definition}")})
}
