//! Advice on a large matrix times a vector, whose time goes to reading the matrix.

use backend::price::Cause;
use backend::program::{Action, LoweredProgram, M, N, Origin};
use isa::ElementType::{F16, F32};

use super::authorship::Authorship;
use super::finding::Finding;
use super::timed_step::TimedStep;

/// A right side with more columns than this keeps the AMP units busy between loads.
const MOST_COLUMNS: u64 = 8;

pub(super) fn matrix_times_vector<'r>(
    program: &LoweredProgram,
    authorship: &Authorship,
    stage: &TimedStep<'r>,
    total: u64,
) -> Option<Finding<'r>> {
    let (Action::Amp(amp), Cause::Vertices { .. }) = (&stage.source.action, stage.cause) else { return None };
    let (extents, ty) = (amp.split.slice, amp.vertex.input);
    let is_large = stage.timing.critical_cycles >= total / 10;
    if stage.source.origin != Origin::MatMul
        || extents[N] > MOST_COLUMNS
        || extents[M] <= extents[N]
        || !is_large
    {
        return None;
    }
    let matrix = &program.variables[authorship.source(program, amp.a.var)?].name;
    let mut transposed = extents;
    transposed.swap(M, N);
    let cycles = |extents, ty| (authorship.replanned)(amp, extents, ty);
    let (now, turned) = (cycles(extents, ty), cycles(transposed, ty));
    let turn = "multiply the transposes, with the vector as `a`";
    let (code, then, remedy) = if turned < now - now / 10 {
        ("matrix_vector", turned, turn.to_owned())
    } else if ty == F32 && stage.timing.critical_cycles >= total / 2 {
        // Nothing else is left, so a change of the values is worth a mention.
        (
            "precision",
            cycles(transposed, F16),
            format!("if `f16` is precise enough for both sides, use it, and {turn}"),
        )
    } else {
        return None;
    };
    Some(Finding {
        code,
        subject: format!("`{matrix}`"),
        step: &stage.step.name,
        cycles: i128::from(
            now.checked_sub(then)?
                .saturating_mul(stage.timing.critical_count)
                .min(stage.timing.critical_cycles),
        ),
        message: format!("this matrix-vector product spends its time reading `{matrix}`; {remedy}"),
        trial: None,
    })
}
