//! Sums that stop at `u64::MAX`, which stands for too many to count.

/// Adds `amount * times` to `sum`, and saturates.
pub(crate) fn add_times(sum: &mut u64, amount: u64, times: u64) {
    *sum = sum.saturating_add(amount.saturating_mul(times));
}
