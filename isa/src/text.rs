//! Reads words and numbers as people type them.

use std::cmp::Reverse;

/// The candidate that `word` is most likely a misspelling of, or else one that it leaves a unit off.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Distances take quadratic time, and nobody types so long a name.
    const LONGEST: usize = 256;
    let (word, length) = (word.to_lowercase(), word.chars().count());
    let most = length.div_ceil(3).min(length.saturating_sub(1));
    let rank = |name: &'a str| {
        let lower = name.to_lowercase();
        let distance = strsim::damerau_levenshtein(&word, &lower);
        let shared_start = word.chars().zip(lower.chars()).take_while(|(a, b)| a == b).count();
        let is_near = distance <= most || (length > 3 && lower.strip_prefix(&word)?.starts_with('_'));
        is_near.then_some((distance, Reverse(shared_start), name))
    };
    let comparable = candidates.into_iter().filter(|name| name.len().max(length) <= LONGEST);
    comparable.filter_map(rank).min().map(|(.., name)| name)
}

/// A count in decimal, read exactly. It may be written as `1_000`, `64.0` or `1.5e6`.
pub fn whole_number(text: &str) -> Option<u64> {
    let text = text.strip_prefix('+').unwrap_or(text).replace('_', "");
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((&text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let significant = digits.trim_end_matches('0');
    let zeros = i64::from(exponent.parse::<i32>().ok()?) + whole.len() as i64 - significant.len() as i64;
    match significant {
        "" => Some(0),
        _ => significant.parse::<u64>().ok()?.checked_mul(10u64.checked_pow(zeros.try_into().ok()?)?),
    }
}

#[cfg(test)]
mod tests {
    use super::{closest, whole_number};

    #[test]
    fn the_closest_name_is_a_slip_away() {
        let names = ["gc2", "gc200", "clock_hz", "tiles", "x"];
        let found = ["gc20", "Tiels", "clock", "y", "workers"].map(|word| closest(word, names));
        assert_eq!(found, [Some("gc200"), Some("tiles"), Some("clock_hz"), None, None]);
    }

    #[test]
    fn a_count_is_exact_however_it_is_written() {
        for (text, count) in
            [("1e6", 1_000_000), ("1.50E+3", 1500), ("1_000", 1000), ("250e-1", 25), ("0.0", 0)]
        {
            assert_eq!(whole_number(text), Some(count), "{text}");
        }
        assert_eq!(whole_number("1.8446744073709551615e19"), Some(u64::MAX));
        for text in ["1.8446744073709551616e19", "1.5", "-1", "e3", "1e", "1e99", "", "inf"] {
            assert_eq!(whole_number(text), None, "{text}");
        }
    }
}
