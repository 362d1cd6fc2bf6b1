//! Reads the cells of one row of a table.

use isa::ElementType;

use super::error::TableError;

pub struct Row<'r> {
    line: usize,
    names: &'r [String],
    cells: &'r [String],
}

impl<'r> Row<'r> {
    pub fn new(line: usize, names: &'r [String], cells: &'r [String]) -> Result<Self, TableError> {
        let row = Self { line, names, cells };
        if cells.iter().skip(names.len()).any(|cell| !cell.is_empty()) {
            let message = format!("the row has {} cells, and the header {}", cells.len(), names.len());
            return Err(row.error(message, "separate the items of a list with spaces"));
        }
        Ok(row)
    }

    /// A cell in lower case. It is empty if the row or the table lacks it.
    pub fn text(&self, column: &str) -> String {
        let cell = self.names.iter().position(|name| name == column).and_then(|at| self.cells.get(at));
        cell.map_or_else(String::new, |cell| cell.to_lowercase())
    }

    pub fn count(&self, column: &str) -> Result<u64, TableError> {
        self.parse_count(column, &self.text(column))
    }

    pub fn optional_count(&self, column: &str) -> Result<Option<u64>, TableError> {
        if self.text(column).is_empty() { Ok(None) } else { self.count(column).map(Some) }
    }

    pub fn counts(&self, column: &str) -> Result<Vec<u64>, TableError> {
        self.text(column).split_whitespace().map(|word| self.parse_count(column, word)).collect()
    }

    /// A `key=value` of the `extra` column.
    pub fn extra(&self, key: &str) -> Result<Option<u64>, TableError> {
        let text = self.text("extra");
        let value = text.split_whitespace().find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
        value.map(|value| self.parse_count(key, value)).transpose()
    }

    pub fn required_extra(&self, key: &str) -> Result<u64, TableError> {
        self.extra(key)?.ok_or_else(|| {
            self.error(format!("this vertex needs `{key}`"), format!("write {key}=N in the `extra` column"))
        })
    }

    /// Refuses an `extra` that the vertex would ignore.
    pub fn allow_extras(&self, keys: &[&str]) -> Result<(), TableError> {
        let text = self.text("extra");
        let known = |pair: &&str| pair.split_once('=').is_some_and(|(key, _)| keys.contains(&key));
        let Some(pair) = text.split_whitespace().find(|pair| !known(pair)) else { return Ok(()) };
        let help = if keys.is_empty() {
            "leave it empty".to_owned()
        } else {
            format!("write {}=N", keys.join("=N "))
        };
        Err(self.error(format!("this vertex does not take `{pair}` in `extra`"), help))
    }

    pub fn flag(&self, column: &str) -> Result<bool, TableError> {
        match self.text(column).as_str() {
            "true" | "1" => Ok(true),
            "false" | "0" | "" => Ok(false),
            other => Err(self.error(format!("`{column}` cannot be `{other}`"), "write true or false")),
        }
    }

    pub fn types<const N: usize>(&self, column: &str) -> Result<[ElementType; N], TableError> {
        let text = self.text(column);
        let parse = |name: &str| {
            let known = ElementType::ALL.iter().map(|ty| ty.name());
            ElementType::from_name(name).ok_or_else(|| self.unknown("type", name, known))
        };
        let types: Vec<ElementType> = text.split_whitespace().map(parse).collect::<Result<_, _>>()?;
        types.try_into().map_err(|_| {
            let help = format!("write it like `{}`", ["f32"; N].join(" "));
            self.error(format!("`{column}` is `{text}`, but this vertex takes {N}"), help)
        })
    }

    pub fn unknown<'k>(
        &self,
        what: &str,
        word: &str,
        known: impl Iterator<Item = &'k str> + Clone,
    ) -> TableError {
        let help = match isa::closest(word, known.clone()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("choose from {}", known.collect::<Vec<_>>().join(", ")),
        };
        self.error(format!("unknown {what} `{word}`"), help)
    }

    pub fn error(&self, message: impl Into<String>, help: impl Into<String>) -> TableError {
        TableError { line: self.line, message: message.into(), help: help.into() }
    }

    fn parse_count(&self, what: &str, text: &str) -> Result<u64, TableError> {
        // Spreadsheets write 64 as `64.0` or `64,00`. Three zeros could be thousands, so they are refused.
        let digits =
            [".0", ".00", ",0", ",00"].iter().find_map(|zeros| text.strip_suffix(zeros)).unwrap_or(text);
        let scientific = || isa::whole_number(text).filter(|_| text.contains('e'));
        digits.parse().ok().or_else(scientific).ok_or_else(|| {
            self.error(
                format!("`{what}` cannot be `{text}`"),
                "write a whole number in digits alone, such as 4096",
            )
        })
    }
}
