//! A JSON file and its text, from which an error is shown at its line.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::json::Json;
use crate::{Error, Result, limits};

#[derive(Debug)]
pub(crate) struct Document {
    pub root: Json,
    name: String,
    text: String,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&path.display().to_string(), read_text(path)?)
    }

    pub fn parse(name: &str, mut text: String) -> Result<Self> {
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        // Lines that end in a lone carriage return would otherwise all be one comment, or one line.
        if !text.contains('\n') {
            text = text.replace('\r', "\n");
        }
        let root = Json::parse(&text).map_err(|error| render(name, &text, error))?;
        Ok(Self { root, name: name.to_owned(), text })
    }

    /// A document with no text, whose errors have no place.
    pub fn from_value(value: &serde_json::Value) -> Self {
        Self { root: Json::from_serde(value), name: String::new(), text: String::new() }
    }

    /// Shows an error, whose span is in this document, in rustc's manner.
    pub fn place(&self, error: Error) -> Error {
        if self.name.is_empty() { error } else { render(&self.name, &self.text, error) }
    }
}

/// Reads UTF-8, or the UTF-16 that some Windows tools write.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = read_bounded(path)?;
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes[2..].as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    match bytes[..] {
        [0xff, 0xfe, ..] => Ok(utf16(u16::from_le_bytes)),
        [0xfe, 0xff, ..] => Ok(utf16(u16::from_be_bytes)),
        [0, _, 0, _, ..] | [_, 0, _, 0, ..] => {
            Err(Error::invalid(format!("`{}` is binary, or UTF-16 with no byte-order mark", path.display()))
                .with_help("if it is the right file, save it as UTF-8"))
        }
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|&byte| byte == b'\n').count();
            Error::invalid(format!("`{}` is not UTF-8 text, from line {line} on", path.display()))
                .with_help("if it is the right file, save it as UTF-8")
        }),
    }
}

/// A pipe or a device does not say how long it is.
fn read_bounded(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |cause| Error::io("read", path, &cause);
    let file = File::open(path).map_err(unreadable)?;
    check_length(path.display(), file.metadata().map_err(unreadable)?.len())?;
    let mut bytes = Vec::new();
    file.take(limits::TEXT_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    check_length(path.display(), bytes.len() as u64).map(|()| bytes)
}

fn check_length(name: impl std::fmt::Display, bytes: u64) -> Result<()> {
    if bytes > limits::TEXT_BYTES {
        return Err(Error::limit(format!(
            "`{name}` has over {} of text",
            traces::text::bytes(limits::TEXT_BYTES)
        ))
        .with_help("if it is the right file, move its values to a tensor file, which `--input` reads"));
    }
    Ok(())
}

fn render(name: &str, text: &str, mut error: Error) -> Error {
    let Some(span) = error.0.span.take().filter(|_| error.0.rendered.is_none()) else { return error };
    let start = text.floor_char_boundary(span.start.min(text.trim_end().len()));
    let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    let line_number = 1 + text[..line_start].matches('\n').count();
    let column = 1 + text[line_start..start].chars().count();
    let marked = start - line_start..line.ceil_char_boundary(span.end.max(start) - line_start);

    let snippet = Snippet::source(line).path(name).line_start(line_number);
    let report = Level::ERROR
        .primary_title(error.message())
        .element(snippet.annotation(AnnotationKind::Primary.span(marked)))
        .elements(error.help().map(|help| Level::HELP.message(help)));
    let rendered = Renderer::plain().render(&[report]);
    error.0.rendered = Some(rendered);
    error.0.location = Some(format!("{name}:{line_number}:{column}"));
    error
}
