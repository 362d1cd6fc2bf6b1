//! A JSON file and its text, from which an error is shown at its line.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use backend::error::{Error, Result};
use backend::limits;
use encoding_rs::UTF_8;

use super::json::Json;

#[derive(Debug)]
pub(crate) struct Document {
    pub root: Json,
    pub name: String,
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
    let (text, _, is_malformed) = UTF_8.decode(&bytes);
    let problem = if text.chars().take(2).any(|c| c == '\0') {
        "is binary, or UTF-16 with no byte-order mark".to_owned()
    } else if is_malformed {
        let valid = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        format!("is not UTF-8 text, from line {} on", valid.split('\n').count())
    } else {
        return Ok(text.into_owned());
    };
    Err(Error::invalid(format!("`{}` {problem}", path.display()))
        .with_help("if it is the right file, save it as UTF-8"))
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

fn render(name: &str, text: &str, error: Error) -> Error {
    let Some(span) = error.span().filter(|_| error.location().is_none()) else { return error };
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
    error.placed(format!("{name}:{line_number}:{column}"), rendered)
}
