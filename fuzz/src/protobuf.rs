//! Changes one field of an ONNX file, and mends the lengths round it. Most changes of bytes only break those.

use fastrand::Rng;

const NUMBERS: [i64; 16] = [0, 1, 2, 3, 4, 5, 7, 9, 10, 33, -1, -2, 1 << 31, 1 << 47, i64::MAX, i64::MIN];
const OPS: &str = "Add AveragePool ArgMax Cast Clip Concat Conv ConvTranspose CumSum Expand Flatten Gather \
    GatherElements GatherND Gemm Identity LayerNormalization LRN MatMul MaxPool Mod OneHot Pad Pow Range ReduceMax \
    ReduceProd Reshape Resize Shape Slice Softmax Split Squeeze Tile Transpose Trilu Unsqueeze Where";

#[derive(Clone)]
enum Content<'f> {
    Number(u64),
    Fixed(&'f [u8]),
    /// A message, a text or a tensor's elements.
    Sized(Vec<u8>),
}

/// Its key, which holds its number and its kind, and its content.
type Field<'f> = (u64, Content<'f>);

/// `None` if the bytes are no message.
pub fn mutate_protobuf(message: &[u8], seed: u64) -> Option<Vec<u8>> {
    mutated(message, &mut Rng::with_seed(seed))
}

fn mutated(message: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut fields = decode(message).filter(|fields| !fields.is_empty())?;
    // The larger of two is taken, so that the graph gets most of the changes.
    let size = |at: &usize| if let Content::Sized(bytes) = &fields[*at].1 { bytes.len() } else { 8 };
    let at = [(); 2].map(|()| rng.usize(..fields.len())).into_iter().max_by_key(size)?;
    let other = rng.usize(..fields.len());
    match (rng.u8(..24), &mut fields[at].1) {
        (0, _) => drop(fields.remove(at)),
        (1, _) => fields.insert(other, fields[at].clone()),
        (2, _) => fields.swap(at, other),
        (_, Content::Number(number)) => *number = rng.choice(NUMBERS)? as u64,
        (_, Content::Fixed(bytes)) => *bytes = &rng.choice([&[0; 8], &[0x7f; 8], &[0xff; 8]])?[..bytes.len()],
        (_, Content::Sized(bytes)) => *bytes = mutated(bytes, rng).or_else(|| mutated_leaf(bytes, rng))?,
    }
    Some(encode(&fields))
}

fn mutated_leaf(bytes: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    if bytes.first()?.is_ascii_uppercase() || bytes.len() < 8 {
        return rng.choice(Vec::from_iter(OPS.split_whitespace())).map(Vec::from);
    }
    let (mut elements, start) = (bytes.to_vec(), 8 * rng.usize(..bytes.len() / 8));
    elements[start..start + 8].copy_from_slice(&rng.choice(NUMBERS)?.to_le_bytes());
    Some(elements)
}

fn decode(mut rest: &[u8]) -> Option<Vec<Field<'_>>> {
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let key = read_number(&mut rest).filter(|&key| key >= 8)?;
        let content = match key % 8 {
            0 => Content::Number(read_number(&mut rest)?),
            1 => Content::Fixed(rest.split_off(..8)?),
            5 => Content::Fixed(rest.split_off(..4)?),
            2 => {
                let len = read_number(&mut rest)? as usize;
                Content::Sized(rest.split_off(..len)?.to_vec())
            }
            _ => return None,
        };
        fields.push((key, content));
    }
    Some(fields)
}

fn read_number(rest: &mut &[u8]) -> Option<u64> {
    let len = rest.iter().take(10).position(|&byte| byte < 0x80)? + 1;
    Some(rest.split_off(..len)?.iter().rev().fold(0, |number, &byte| number << 7 | u64::from(byte & 0x7f)))
}

fn encode(fields: &[Field]) -> Vec<u8> {
    let mut message = Vec::new();
    for (key, content) in fields {
        write_number(&mut message, *key);
        match content {
            Content::Number(number) => write_number(&mut message, *number),
            Content::Fixed(bytes) => message.extend(*bytes),
            Content::Sized(bytes) => {
                write_number(&mut message, bytes.len() as u64);
                message.extend(bytes);
            }
        }
    }
    message
}

fn write_number(message: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        message.push(number as u8 | 0x80);
        number >>= 7;
    }
    message.push(number as u8);
}
