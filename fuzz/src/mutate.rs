//! Changes a program and leaves it JSON, which a change of random bytes seldom does.

use fastrand::Rng;
use serde_json::{Value, json};

/// `None` if the text is not plain JSON.
pub fn mutate_json(text: &[u8], seed: u64) -> Option<Vec<u8>> {
    let (mut root, mut random) = (serde_json::from_slice::<Value>(text).ok()?, Rng::with_seed(seed));
    let mut places = Vec::new();
    list_places(&root, String::new(), &mut places);
    let other = root.pointer(random.choice(&places)?)?.clone();
    match root.pointer_mut(random.choice(&places)?)? {
        Value::Array(items) if !items.is_empty() => {
            let at = random.usize(..items.len());
            match random.u8(..4) {
                0 => drop(items.remove(at)),
                1 => items.push(items[at].clone()),
                2 => items.insert(at, other),
                _ => random.shuffle(items),
            }
        }
        Value::Object(top) if top.contains_key("format") => {
            let fields = ipusim::Target::default().to_json();
            let field = random.choice(fields.as_object()?.keys())?;
            let target = top.entry("target").or_insert(json!({})).as_object_mut()?;
            target.insert(field.clone(), edge(&mut random));
        }
        op @ Value::Object(_) if op.get("op").is_some() => {
            *op = json!({"op": "repeat", "count": edge(&mut random), "body": [op]});
        }
        number @ Value::Number(_) => *number = edge(&mut random),
        Value::String(text) if random.bool() => *text += random.choice(SUFFIXES)?,
        value => *value = other,
    }
    serde_json::to_vec(&root).ok()
}

const SUFFIXES: [&str; 7] = [".T", "[::-1]", "[1:]", "[::3]", "[None]", "[0]", ".reshape(-1)"];

/// A number at or beside the end of some type's range, or a small one.
fn edge(random: &mut Rng) -> Value {
    let power = 1u64 << [8, 16, 24, 31, 32, 40, 48, 53, 62, 63][random.usize(..10)];
    match random.u8(..8) {
        0 | 1 => (power - 1 + random.u64(..3)).into(),
        2 => [json!(u64::MAX), json!(-1), json!(0.5), json!(1e300), json!("nan")][random.usize(..5)].clone(),
        _ => random.u8(..14).into(),
    }
}

fn list_places(value: &Value, pointer: String, places: &mut Vec<String>) {
    for (at, item) in value.as_array().into_iter().flatten().enumerate() {
        list_places(item, format!("{pointer}/{at}"), places);
    }
    for (key, member) in value.as_object().into_iter().flatten() {
        list_places(member, format!("{pointer}/{key}"), places);
    }
    places.push(pointer);
}
