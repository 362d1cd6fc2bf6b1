//! How many trips a counted for loop makes. Its test is `count != limit`, and its count wraps at 32 bits.

use traces::profile::Warning;
use traces::text::grouped;

use crate::array::decode;
use crate::error::{Error, Result};
use crate::program::Counter;

/// The trips of the loop called `name`, and whether its count wraps round on the way.
pub(super) fn count_trips(counter: &Counter, limit: u32, name: &str) -> Result<(u64, bool)> {
    let [from, to] = [counter.initial, limit].map(|bits| decode(counter.limit.ty, bits) as i64);
    let step = i64::from(counter.step as i32);
    let Some(trips) = trips_to(limit.wrapping_sub(counter.initial), counter.step) else {
        return Err(Error::fault(
            name,
            format!("the loop never ends: from {from} in steps of {step}, its count never equals {to}"),
        )
        .with_help("the test is `count != limit`, so the steps must land on the limit"));
    };
    let lands = |step: i64| i128::from(step) * i128::from(trips) == i128::from(to - from);
    Ok((trips, !lands(step) && !lands(counter.step.into())))
}

pub(super) fn wrap_warning(counter: &Counter, limit: u32, trips: u64, name: &str) -> Warning {
    let [from, to] = [counter.initial, limit].map(|bits| decode(counter.limit.ty, bits));
    let (step, trips) = (counter.step as i32, grouped(trips));
    let message = format!(
        "`{name}` counts from {from} in steps of {step}, and reaches {to} only by wrapping round, after {trips} trips"
    );
    Warning { code: "loop_wraps".to_owned(), message }
}

/// The least `n` with `n * step == distance`, modulo 2^32.
fn trips_to(distance: u32, step: u32) -> Option<u64> {
    if distance == 0 {
        return Some(0);
    }
    let twos = step.trailing_zeros();
    if distance.trailing_zeros() < twos {
        return None;
    }
    // Each round of Newton's method doubles the correct bits of an odd number's inverse.
    let odd = step >> twos;
    let inverse =
        (0..4).fold(odd, |inverse, _| inverse.wrapping_mul(2u32.wrapping_sub(odd.wrapping_mul(inverse))));
    Some(((distance >> twos).wrapping_mul(inverse) & (u32::MAX >> twos)).into())
}

#[cfg(test)]
mod tests {
    use super::trips_to;

    #[test]
    fn trips_follow_the_wrapping_count() {
        assert_eq!(trips_to(0, 0), Some(0));
        assert_eq!(trips_to(10u32.wrapping_neg(), 2u32.wrapping_neg()), Some(5));
        assert_eq!(trips_to(9, 2), None);
        assert_eq!(trips_to(9, 0), None);
        assert_eq!(trips_to(10, 3), Some(2_863_311_534));
    }
}
