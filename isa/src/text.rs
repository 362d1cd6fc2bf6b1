//! Reads words and numbers as people type them.

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Distances take quadratic time, and nobody types so long a name.
    const LONGEST: usize = 256;
    let (lower, length) = (word.to_lowercase(), word.chars().count());
    let most = length.div_ceil(3);
    let comparable = |name: &&str| length <= LONGEST && name.chars().count().abs_diff(length) <= most;
    let distance = |name: &'a str| (strsim::damerau_levenshtein(&lower, &name.to_lowercase()), name);
    let near = candidates.into_iter().filter(comparable).map(distance);
    near.filter(|&(distance, _)| distance <= most && distance < length).min().map(|(_, name)| name)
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
    use super::whole_number;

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
