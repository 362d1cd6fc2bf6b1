//! The one error type, whose kind decides the exit code.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use traces::profile::Profile;

use serde_json::json;
use traces::summary::{MemorySummary, memory_breakdown};

/// The result of anything that can go wrong in `ipusim`.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The program, a flag or a file's content is wrong.
    Invalid,
    /// It is valid, but beyond what the simulator can represent.
    Limit,
    /// A file could not be read or written.
    Io,
    /// Some tile needs more memory than it has.
    DoesNotFit,
    /// The program went wrong as it ran.
    Fault,
    /// The run passed its cycle limit.
    MaxCycles,
}

impl ErrorKind {
    /// The name in a JSON error, such as `does_not_fit`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::Limit => "limit",
            Self::Io => "io",
            Self::DoesNotFit => "does_not_fit",
            Self::Fault => "fault",
            Self::MaxCycles => "max_cycles",
        }
    }

    /// The exit code of the `ipusim` command.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Invalid | Self::Limit | Self::Io => 2,
            Self::DoesNotFit | Self::Fault | Self::MaxCycles => 3,
        }
    }
}

/// What went wrong, where, and how to mend it.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    /// The op's field at fault, by its name in a program file, so that the reader can point at it.
    field: Option<String>,
    /// The name of the step at fault, for errors found after the ops were built.
    step: Option<String>,
    /// The bytes at fault in the text that is being read.
    span: Option<Range<usize>>,
    /// `FILE:LINE:COLUMN`, once the file reader has placed it.
    location: Option<String>,
    /// The whole error in rustc's manner, once the file reader has placed it.
    rendered: Option<String>,
    /// The profile of a program that does not fit.
    out_of_memory: Option<Arc<Profile>>,
}

impl Error {
    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong, without the place or the fix.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// How to mend it, where that is known.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }
}

#[doc(hidden)]
impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        // A message may quote input of any length.
        const LONGEST: usize = 4096;
        let mut message = message.into();
        if message.len() > LONGEST {
            message.replace_range(message.floor_char_boundary(LONGEST).., "...");
        }
        Self(Box::new(Details {
            kind,
            message,
            help: None,
            field: None,
            step: None,
            span: None,
            location: None,
            rendered: None,
            out_of_memory: None,
        }))
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn limit(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Limit, message)
    }

    /// `action` is a verb, such as `read`.
    pub fn io(action: &str, path: &std::path::Path, cause: &std::io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action} `{}`: {cause}", path.display()))
    }

    pub fn fault(step: &str, what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Fault, format!("in `{step}`: {what}")).in_step(step)
    }

    /// An unknown name, with the nearest known one or else a list of them.
    pub fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        const LISTED: usize = 30;
        let known: Vec<S> = known.into_iter().collect();
        let nearest = isa::closest(name, known.iter().map(S::as_ref));
        let error = Self::invalid(format!("unknown {what} `{name}`"));
        match nearest {
            Some(other) => error.with_help(format!("did you mean `{other}`?")),
            None if known.is_empty() => error,
            None => {
                let names: Vec<_> = known.iter().take(LISTED).map(|n| format!("`{}`", n.as_ref())).collect();
                let more = if known.len() > LISTED { ", ..." } else { "" };
                error.with_help(format!("expected one of {}{more}", names.join(", ")))
            }
        }
    }

    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Replaces the message with one that is made from it.
    pub fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        self.0.message = reword(&self.0.message);
        self
    }

    pub fn at(mut self, field: impl Into<String>) -> Self {
        self.0.field = Some(field.into());
        self
    }

    /// Points at this text, unless something nearer the cause has done so.
    pub fn spanning(mut self, span: Range<usize>) -> Self {
        self.0.span.get_or_insert(span);
        self
    }

    pub fn in_step(mut self, step: &str) -> Self {
        self.0.step = Some(step.to_owned());
        self
    }

    /// Points at this text instead of any other.
    pub fn spanning_instead(mut self, span: Range<usize>) -> Self {
        self.0.span = Some(span);
        self
    }

    /// For an error in text that is no part of the file, such as a setting's.
    pub fn without_span(mut self) -> Self {
        self.0.span = None;
        self
    }

    /// Records its `FILE:LINE:COLUMN`, and the whole error with that line quoted.
    pub fn placed(mut self, location: String, rendered: String) -> Self {
        (self.0.location, self.0.rendered) = (Some(location), Some(rendered));
        self.without_span()
    }

    pub fn with_out_of_memory(mut self, profile: Profile) -> Self {
        self.0.out_of_memory = Some(Arc::new(profile));
        self
    }

    pub fn field(&self) -> Option<&str> {
        self.0.field.as_deref()
    }

    pub fn take_field(&mut self) -> Option<String> {
        self.0.field.take()
    }

    pub fn step(&self) -> Option<&str> {
        self.0.step.as_deref()
    }

    pub fn span(&self) -> Option<Range<usize>> {
        self.0.span.clone()
    }

    pub fn location(&self) -> Option<&str> {
        self.0.location.as_deref()
    }

    /// The profile of a program that does not fit.
    pub fn out_of_memory(&self) -> Option<&Profile> {
        self.0.out_of_memory.as_deref()
    }

    /// The place, the message and the help, for a table's cell or for JSON.
    pub fn one_line(&self) -> String {
        let place = self.0.location.as_ref().map(|place| format!("{place}: ")).unwrap_or_default();
        let help = self.help().map(|help| format!("; {help}")).unwrap_or_default();
        format!("{place}{}{help}", self.message()).lines().map(str::trim).collect::<Vec<_>>().join(" ")
    }

    /// All that it displays, and the breakdown of memory if that is what ran out.
    pub fn with_breakdown(&self) -> String {
        match &self.0.out_of_memory {
            Some(profile) => format!("{self}\n\n{}", memory_breakdown(profile)),
            None => self.to_string(),
        }
    }

    /// What `--json` prints.
    pub fn to_json(&self) -> serde_json::Value {
        let mut json = json!({"error": {"kind": self.kind().name(), "message": self.one_line()}});
        if let Some(step) = &self.0.step {
            json["error"]["step"] = step.as_str().into();
        }
        if let Some(profile) = &self.0.out_of_memory {
            json["memory"] = json!(MemorySummary::new(profile));
        }
        json
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.0.rendered, self.help()) {
            (Some(rendered), _) => f.write_str(rendered),
            (None, Some(help)) => write!(f, "{}\n  help: {help}", self.message()),
            (None, None) => f.write_str(self.message()),
        }
    }
}

impl std::error::Error for Error {}
