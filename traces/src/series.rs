//! A list of numbers that can only grow, and stays small if it repeats.
//!
//! Equal neighbours become a run, and runs become bytes on a [`Tape`], which finds their periods.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Series {
    earlier_runs: Tape,
    last_run: ValueRun,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct ValueRun {
    value: u64,
    length: u64,
}

impl Series {
    #[inline]
    pub fn push(&mut self, value: u64) {
        self.push_many(value, 1);
    }

    #[inline]
    pub fn push_many(&mut self, value: u64, times: u64) {
        if self.last_run.value != value {
            self.start_run(value);
        }
        self.last_run.length = self.last_run.length.saturating_add(times);
    }

    fn start_run(&mut self, value: u64) {
        if self.last_run.length > 0 {
            self.earlier_runs.push_number(self.last_run.value);
            self.earlier_runs.push_number(self.last_run.length);
        }
        self.last_run = ValueRun { value, length: 0 };
    }

    pub fn iter(&self) -> SeriesIter<'_> {
        SeriesIter {
            earlier_runs: self.earlier_runs.bytes(),
            last_run: Some(self.last_run),
            run: ValueRun::default(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct SeriesIter<'a> {
    earlier_runs: TapeReader<'a>,
    last_run: Option<ValueRun>,
    run: ValueRun,
}

impl SeriesIter<'_> {
    /// The next value, and how many in a row are equal to it.
    #[inline]
    pub fn peek_run(&mut self) -> Option<(u64, u64)> {
        while self.run.length == 0 {
            self.run = match self.earlier_runs.number() {
                Some(value) => ValueRun { value, length: self.earlier_runs.number()? },
                None => self.last_run.take()?,
            };
        }
        Some((self.run.value, self.run.length))
    }

    /// Takes up to `times` of the values that `peek_run` sees.
    #[inline]
    pub fn next_many(&mut self, times: u64) -> Option<u64> {
        let (value, length) = self.peek_run()?;
        self.run.length = length.saturating_sub(times);
        Some(value)
    }
}

impl Iterator for SeriesIter<'_> {
    type Item = u64;

    #[inline]
    fn next(&mut self) -> Option<u64> {
        self.next_many(1)
    }
}

/// Bytes, as segments that each end in a repeating part. A segment whose period breaks moves to
/// another tape, which so finds periods of periods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Tape {
    earlier: Option<Box<Tape>>,
    last: TapeSegment,
}

/// `literal`, and then `repeated` more bytes that go round and round its last `period`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct TapeSegment {
    literal: Vec<u8>,
    period: usize,
    repeated: u64,
    /// The place in `literal` of the byte that comes next.
    next: usize,
}

/// Long enough that a period found in it saves more than a segment's header costs.
const SHORTEST_SEARCH: usize = 64;

impl TapeSegment {
    fn advance(&mut self) {
        self.next += 1;
        if self.next == self.literal.len() {
            self.next -= self.period;
        }
    }
}

impl Tape {
    fn push_number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.push(number as u8);
    }

    fn push(&mut self, byte: u8) {
        if self.last.period > 0 {
            if self.last.literal[self.last.next] == byte {
                self.last.repeated += 1;
                return self.last.advance();
            }
            self.end_segment();
        }
        self.last.literal.push(byte);
        // Searching only when the length doubles keeps the cost of a byte constant.
        let length = self.last.literal.len();
        if length >= SHORTEST_SEARCH && length.is_power_of_two() {
            self.search_for_period();
        }
    }

    fn search_for_period(&mut self) {
        let literal = &mut self.last.literal;
        let half = literal.len() / 2;
        let period = shortest_period(&literal[half..]);
        if period > half / 2 {
            return;
        }
        let kept =
            (period..literal.len()).rfind(|&i| literal[i] != literal[i - period]).map_or(period, |i| i + 1);
        let repeated = literal.len() - kept;
        literal.truncate(kept);
        self.last.period = period;
        self.last.repeated = repeated as u64;
        self.last.next = kept - period + repeated % period;
    }

    fn end_segment(&mut self) {
        let TapeSegment { literal, period, repeated, .. } = std::mem::take(&mut self.last);
        let earlier = self.earlier.get_or_insert_default();
        for number in [literal.len() as u64, period as u64, repeated] {
            earlier.push_number(number);
        }
        literal.into_iter().for_each(|byte| earlier.push(byte));
    }

    fn bytes(&self) -> TapeReader<'_> {
        let earlier = self.earlier.as_ref().map(|tape| Box::new(tape.bytes()));
        TapeReader { earlier, last: Some(&self.last), segment: TapeSegment::default(), left: 0 }
    }
}

/// Finds the period by the failure function of Knuth, Morris and Pratt.
fn shortest_period(bytes: &[u8]) -> usize {
    let mut borders = vec![0u32; bytes.len()];
    let mut border = 0;
    for (i, &byte) in bytes.iter().enumerate().skip(1) {
        while border > 0 && bytes[border] != byte {
            border = borders[border - 1] as usize;
        }
        border += usize::from(bytes[border] == byte);
        borders[i] = border as u32;
    }
    bytes.len() - border
}

#[derive(Clone)]
struct TapeReader<'a> {
    earlier: Option<Box<TapeReader<'a>>>,
    last: Option<&'a TapeSegment>,
    segment: TapeSegment,
    left: u64,
}

impl TapeReader<'_> {
    fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Some(number)
    }

    fn byte(&mut self) -> Option<u8> {
        while self.left == 0 {
            let segment = self.earlier.as_mut().and_then(|earlier| earlier.segment());
            self.segment = TapeSegment { next: 0, ..segment.or_else(|| self.last.take().cloned())? };
            self.left = self.segment.literal.len() as u64 + self.segment.repeated;
        }
        let byte = self.segment.literal[self.segment.next];
        self.segment.advance();
        self.left -= 1;
        Some(byte)
    }

    fn segment(&mut self) -> Option<TapeSegment> {
        let (length, period, repeated) = (self.number()?, self.number()? as usize, self.number()?);
        let literal = (0..length).map(|_| self.byte()).collect::<Option<_>>()?;
        Some(TapeSegment { literal, period, repeated, next: 0 })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn series(values: impl Iterator<Item = u64>) -> Series {
        let mut series = Series::default();
        values.for_each(|value| series.push(value));
        series
    }

    fn stored_bytes(tape: &Tape) -> usize {
        tape.last.literal.len() + tape.earlier.as_deref().map_or(0, stored_bytes)
    }

    #[test]
    fn periodic_outcomes_stay_small() {
        let patterns: [fn(u64) -> u64; 5] = [
            |i| i % 2,
            |i| u64::from(i % 8 == 7),
            |i| u64::from(i % 3 == 0 || i % 5 == 0),
            |i| if i < 50 { i } else { i % 100 },
            |i| i % 1001 % 2,
        ];
        for pattern in patterns {
            let series = series((0..300_000).map(pattern));
            assert!(stored_bytes(&series.earlier_runs) < 400, "{series:?}");
            assert!(series.iter().eq((0..300_000).map(pattern)));
        }
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn gives_back_what_it_was_given(
            parts in prop::collection::vec((prop::collection::vec(prop_oneof![0..3u64, any::<u64>()], 0..6), 0..90usize), 0..5),
            rounds in 1..20usize,
        ) {
            let values = parts.iter().flat_map(|(part, times)| part.repeat(*times)).collect::<Vec<_>>().repeat(rounds);
            prop_assert_eq!(series(values.iter().copied()).iter().collect::<Vec<_>>(), values);
        }
    }
}
