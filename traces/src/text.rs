//! Figures and names as people read them.

use humansize::{BINARY, format_size};
use textwrap::core::Word;
use textwrap::wrap_algorithms::wrap_first_fit;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Groups a number's digits, as in `1,234,567`.
pub fn grouped(number: impl Into<u128>) -> String {
    let digits = number.into().to_string();
    let mut text = String::new();
    for (i, digit) in digits.char_indices() {
        if i > 0 && (digits.len() - i) % 3 == 0 {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// Writes a count with its noun, as in `1 tile` or `1,472 tiles`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// The first few names in backticks, and how many more there are.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 8;
    let shown: Vec<String> =
        names.iter().take(SHOWN).map(|name| format!("`{}`", printable(name.as_ref()))).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {} more", shown.join(", "), grouped(more as u64)),
    }
}

/// Writes a size, such as `812 B` or `1.5 MiB`.
pub fn bytes(count: u64) -> String {
    let decimals = usize::from(count >= 1024);
    format_size(count, BINARY.decimal_places(decimals).decimal_zeroes(decimals))
}

/// Writes a time, such as `677 ns` or `1.25 ms`.
pub fn duration(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (scale, unit) =
        units.into_iter().find(|&(scale, _)| seconds >= scale * 0.9995).unwrap_or((1e-9, "ns"));
    match seconds / scale {
        amount if amount < 9.995 => format!("{amount:.2} {unit}"),
        amount if amount < 99.95 => format!("{amount:.1} {unit}"),
        amount => format!("{} {unit}", grouped(amount.round() as u128)),
    }
}

/// Writes a frequency, such as `1.33 GHz`.
pub fn frequency(hz: u64) -> String {
    format!("{} GHz", hz as f64 / 1e9)
}

/// Writes `part` as a percentage of `whole`, such as `12.5%`.
pub fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// Writes a command's arguments as a shell would take them.
pub fn shell_words(words: &[String]) -> String {
    let quoted =
        |word: &String| match word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.,/=@:+".contains(c)) {
            true => word.clone(),
            false => format!("'{}'", word.replace('\'', r"'\''")),
        };
    Vec::from_iter(words.iter().map(quoted)).join(" ")
}

/// Escapes the characters that would steer a terminal or break a line.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}

/// A name in at most `width` columns. Its end tells the most, so it loses its start.
pub(crate) fn shortened(name: &str, width: usize) -> String {
    let name = printable(name);
    if name.width() <= width {
        return name;
    }
    let mut room = width - 1;
    let fits = |c: char| room.checked_sub(c.width().unwrap_or(0)).map(|left| room = left).is_some();
    let start = name.trim_end_matches(fits).len();
    format!("…{}", &name[start..])
}

/// Lines of at most `width` columns, broken between `words`. Each after the first is indented to match `lead`.
pub(crate) fn wrapped(lead: &str, words: impl IntoIterator<Item = impl AsRef<str>>, width: usize) -> String {
    // A "word" may hold spaces, as `weights 1.5 MiB` does, so `textwrap` must not split the text itself.
    let words: Vec<String> = words.into_iter().map(|word| printable(word.as_ref()) + " ").collect();
    let words: Vec<Word> = words.iter().map(|word| Word::from(word)).collect();
    let lines = wrap_first_fit(&words, &[width.saturating_sub(lead.width()) as f64]);
    let lines = lines.iter().map(|line| Vec::from_iter(line.iter().map(|word| word.word)).join(" "));
    format!("{lead}{}\n", Vec::from_iter(lines).join(&format!("\n{}", " ".repeat(lead.width()))))
}

/// Indented columns: the first `left` of them flush left, and the rest flush right.
pub fn table<const N: usize>(rows: &[[String; N]], left: usize) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|i| rows.iter().map(|row| row[i].width()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).enumerate().map(|(i, (cell, width))| {
            let gap = " ".repeat(width - cell.width());
            if i < left { format!("  {cell}{gap}") } else { format!("  {gap}{cell}") }
        });
        cells.collect::<String>().trim_end().to_string() + "\n"
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_take_the_unit_that_suits_them() {
        assert_eq!([0u64, 999, 1000, 1_234_567].map(grouped), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!(
            [0, 1023, 1024, 638_976, u64::MAX].map(bytes),
            ["0 B", "1023 B", "1.0 KiB", "624.0 KiB", "16.0 EiB"]
        );
        assert_eq!(
            [6.77e-7, 9.9999e-7, 0.01234, 4321.0].map(duration),
            ["677 ns", "1.00 µs", "12.3 ms", "4,321 s"]
        );
    }

    #[test]
    fn lines_break_between_items_and_keep_the_indent() {
        let items = ["a 1 B,", "b 2 B,", "重み 3 B,", "an_item_wider_than_a_line"];
        assert_eq!(
            wrapped("by: ", items, 17),
            "by: a 1 B, b 2 B,\n    重み 3 B,\n    an_item_wider_than_a_line\n"
        );
        assert_eq!(wrapped("by: ", &items[..2], 16), "by: a 1 B,\n    b 2 B,\n");
    }

    #[test]
    fn names_are_measured_in_columns_and_cannot_steer_a_terminal() {
        assert_eq!(shortened("train/重み", 6), "…/重み");
        assert_eq!(shortened("a\x1b[2J\n", 20), "a\\u{1b}[2J\\n");
    }
}
