//! The JSON Schema of the program file and the optimizer file, made from the tables that files are checked against.

use serde_json::{Map, Value, json};

use super::block::COMMON;
use super::form::{Form, Key, PLAIN};
use super::node::{OpEntry, OpTable};
use super::op_table::OP_TABLE;
use super::{optimizer_file, outline};

/// The names of the definitions of each file's ops.
const OP: &str = "op";
const UPDATE_OP: &str = "update_op";

pub(crate) fn schema() -> Value {
    let mut program = object(&[outline::KEYS], OP);
    program["properties"]["format"]["const"] = outline::FORMAT.into();
    program["anyOf"] = json!([{"required": ["program"]}, {"required": ["model"]}]);
    let mut optimizer = object(&[optimizer_file::KEYS], UPDATE_OP);
    optimizer["properties"]["format"]["const"] = optimizer_file::FORMAT.into();
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "ipusim program or optimizer",
        "allowComments": true,
        "allowTrailingCommas": true,
        "type": "object",
        "if": {"anyOf": [{"required": ["name"]}, {"required": ["update"]}]},
        "then": optimizer,
        "else": program,
        "definitions": {
            "parameter": {"description": "A parameter, `$name`, or a computed one, `$(expression)`", "type": "string", "pattern": "^\\$"},
            "elements": {"type": "array", "items": {"anyOf": [describe(Form::Number, OP), {"type": "boolean"}, reference("elements")]}},
            OP: any_op(OP_TABLE, OP),
            UPDATE_OP: any_op(optimizer_file::OP_TABLE, UPDATE_OP),
        },
    })
}

/// `definition` names the ops that a list of ops may hold, here and below.
fn any_op(table: OpTable, definition: &str) -> Value {
    let ops = || table.iter().copied().flatten();
    let variant = |op: &OpEntry| {
        let mut fields = object(&[COMMON, op.keys], definition);
        fields["description"] = op.about.into();
        json!({"if": {"properties": {"op": {"const": op.name}}, "required": ["op"]}, "then": fields})
    };
    json!({
        "type": "object",
        "required": ["op"],
        "properties": {"op": {"anyOf": [{"enum": ops().map(|op| op.name).collect::<Value>()}, reference("parameter")]}},
        "allOf": ops().map(variant).collect::<Value>(),
    })
}

fn describe(form: Form, definition: &str) -> Value {
    let (describe, object) = (|form| describe(form, definition), |keys| object(&[keys], definition));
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
        Form::Object(keys) => object(keys),
        Form::Open(keys) => {
            let mut schema = object(keys);
            schema["additionalProperties"] = json!({"anyOf": [describe(PLAIN), {"type": "null"}]});
            schema
        }
        Form::OneOf(keys) => {
            let mut schema = object(keys);
            let is_given = |key: &Key| json!({"required": [key.name], "properties": {key.name: {"not": {"type": "null"}}}});
            schema["oneOf"] = keys.iter().map(is_given).collect();
            schema
        }
        Form::Either(forms) => json!({"anyOf": forms.iter().copied().map(describe).collect::<Value>()}),
        Form::Op => reference(definition),
        Form::Any => json!({}),
    }
}

fn object(tables: &[&[Key]], definition: &str) -> Value {
    let keys = || tables.iter().copied().flatten();
    let property = |key: &Key| {
        // `null` is the same as leaving a key out.
        let schema = describe(key.form, definition);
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
