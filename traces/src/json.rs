//! Prints JSON so that a change to one record is a change to one line.

use serde_json::Value;

/// Objects down to `depth` have a line for each member, and their lists of objects a line for each item.
/// Anything deeper stays on one line.
pub fn outlined(json: &Value, depth: usize) -> String {
    outline(json, depth, "")
}

fn outline(json: &Value, depth: usize, indent: &str) -> String {
    let inner = format!("{indent}  ");
    let is_nested = |value: &Value| value.is_object() || value.is_array();
    let (open, parts, close, spread): (_, Vec<String>, _, _) = match json {
        Value::Object(members) => {
            let spread =
                depth > 0 && (indent.is_empty() || members.values().any(is_nested) || members.len() > 16);
            let below = if spread { depth - 1 } else { 0 };
            let member = |(key, value): (&String, _)| {
                format!("{}: {}", Value::from(&**key), outline(value, below, &inner))
            };
            ('{', members.iter().map(member).collect(), '}', spread)
        }
        Value::Array(items) if items.iter().any(is_nested) => {
            ('[', items.iter().map(|item| outline(item, 0, &inner)).collect(), ']', depth > 0)
        }
        _ => return json.to_string(),
    };
    if spread && !parts.is_empty() {
        format!("{open}\n{inner}{}\n{indent}{close}", parts.join(&format!(",\n{inner}")))
    } else {
        format!("{open}{}{close}", parts.join(", "))
    }
}
