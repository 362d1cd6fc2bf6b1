//! Putting initial values on the tiles, and reading the outputs back. Neither takes any cycles.

use isa::ElementType;
use parking_lot::Mutex;
use traces::text::listed;
use vertices::kernel::{canonical_nans, random};

use super::code::FlatCode;
use super::collective::{concatenate, shard};
use super::context::RunContext;
use super::memory::ReplicaMemory;
use super::needed::Needed;
use crate::array::{Array, bits_of, decode, encode};
use crate::buffer::Buffer;
use crate::compile::Executable;
use crate::error::{Error, Result};
use crate::program::{Init, Initial, LoweredProgram, Named};
use crate::tensor::Tensor;

/// The memory of each of `replicas`, with the initial values that the run can see.
pub(super) fn initial<'a>(
    context: &'a RunContext<'a>,
    executable: &Executable,
    needed: &Needed,
    code: &FlatCode,
    replicas: u32,
) -> Result<Vec<ReplicaMemory<'a>>> {
    let _span = tracing::info_span!("load").entered();
    let seen = |named: &&Named| {
        needed.variables[named.tensor.var] && executable.liveness.needs_initial_values(named.tensor.var)
    };
    let given: Vec<(&Named, &Initial)> =
        context.program.names.values().filter(seen).filter_map(|n| Some((n, n.initial.as_ref()?))).collect();
    check_none_missing(&given)?;
    let (sharded, common): (Vec<_>, Vec<_>) =
        given.into_iter().partition(|(named, _)| named.whole_shape.is_some());

    let memory = Mutex::new(ReplicaMemory::new(context, code.slots.clone()));
    let work = common.iter().map(|(named, _)| named.tensor.bytes()).sum();
    context.workers.run(common, work, |_, (named, initial)| {
        let tensor = &named.tensor;
        let stored = match initial {
            Initial::Given(init) if !is_stored_in_order(context, tensor) && tensor.is_variable() => {
                generated_in_place(context, tensor, init)?
            }
            _ if is_stored_in_order(context, tensor) => dense(context, named, initial)?,
            _ => {
                let (values, mut memory) = (dense(context, named, initial)?, memory.lock());
                memory.allocate(tensor.var)?;
                memory.write(tensor, &values);
                return Ok(());
            }
        };
        memory.lock().put(tensor.var, stored);
        Ok::<(), Error>(())
    })?;

    if replicas > 1 {
        check_room(context, needed, replicas)?;
    }
    let mut memories = vec![memory.into_inner(); replicas as usize];
    for (named, initial) in sharded {
        let whole = dense(context, named, initial)?;
        for (replica, memory) in memories.iter_mut().enumerate() {
            memory.allocate(named.tensor.var)?;
            memory.write(&named.tensor, &shard(&whole, replica, named.tensor.bytes()));
        }
    }
    if let Some(index) = context.program.replica_index {
        (0..).zip(&mut memories).for_each(|(replica, memory)| memory.slots[index.index()] = replica);
    }
    Ok(memories)
}

fn check_none_missing(given: &[(&Named, &Initial)]) -> Result<()> {
    let mut missing = given.iter().filter_map(|(named, initial)| match initial {
        Initial::Missing(reason) => Some((&*named.tensor.name, reason)),
        _ => None,
    });
    let names: Vec<&str> = missing.clone().map(|(name, _)| name).collect();
    if names.is_empty() {
        return Ok(());
    }
    let reason = missing.find_map(|(_, reason)| reason.as_ref()).map(|reason| format!(": {reason}"));
    Err(Error::invalid(format!(
        "the program lacks inputs for {}{}",
        listed(&names),
        reason.unwrap_or_default()
    ))
    .with_help("give their values with `--input`, or pass `--timing-only`"))
}

/// Each replica's part is small enough to be granted, so the host is first asked for all of them at once.
/// What is live together is not known here, and the largest variable that a step writes stands for it.
fn check_room(context: &RunContext, needed: &Needed, replicas: u32) -> Result<()> {
    let LoweredProgram { variables, steps, .. } = context.program;
    let run = steps.iter().zip(&needed.steps).filter(|&(_, &needed)| needed);
    let written = run.flat_map(|(step, _)| step.action.variables().1).map(|var| &variables[var]);
    let largest = written.map(|variable| variable.len as usize * variable.ty.size()).max().unwrap_or(0);
    let bytes = (largest + variables.len() * size_of::<Buffer>()).saturating_mul(replicas as usize);
    let no_room = |_: &str| format!("this computer has no room for {replicas} replicas that differ");
    Buffer::try_zeroed(bytes, "").map(drop).map_err(|error| error.reworded(no_room))
}

fn is_stored_in_order(context: &RunContext, tensor: &Tensor) -> bool {
    tensor.is_variable() && context.layouts[tensor.var].is_in_order()
}

fn whole_bytes(named: &Named) -> usize {
    named.shape().iter().product::<usize>() * named.tensor.ty.size()
}

/// The initial values in row-major order.
fn dense(context: &RunContext, named: &Named, initial: &Initial) -> Result<Buffer> {
    let mut values = Buffer::try_zeroed(whole_bytes(named), &named.tensor.name)?;
    match initial {
        Initial::Streamed(source) => source.read(named.tensor.ty, &mut values)?,
        Initial::Given(init) => generate(context, &named.tensor, init, 0, &mut values)?,
        Initial::Missing(_) => check_none_missing(&[(named, initial)])?,
    }
    Ok(values)
}

/// Fills each row of each tile's share directly, so that a large grid is never held twice.
fn generated_in_place(context: &RunContext, tensor: &Tensor, init: &Init) -> Result<Buffer> {
    let (layout, size) = (&context.layouts[tensor.var], tensor.ty.size());
    let mut stored = Buffer::try_zeroed(tensor.bytes() as usize, &tensor.name)?;
    let mut outcome = Ok(());
    for (tile, nest) in tensor.pieces(layout) {
        let (share, nest) =
            (&mut stored[layout.share_on(tile).map_or(0..0, |share| share.bytes(size))], nest.tidy(1));
        let run = nest.run(&[1, 0]) as usize;
        nest.for_each_row(if run > 1 { nest.rank() - 1 } else { usize::MAX }, |starts| {
            if outcome.is_ok() {
                outcome = generate(
                    context,
                    tensor,
                    init,
                    starts[0] as usize,
                    &mut share[starts[1] as usize * size..][..run * size],
                );
            }
        });
    }
    outcome.map(|()| stored)
}

/// Writes the initial values from element `first` on.
fn generate(context: &RunContext, tensor: &Tensor, init: &Init, first: usize, out: &mut [u8]) -> Result<()> {
    let (ty, simd) = (tensor.ty, context.simd);
    let unfit = |value: f64| {
        Error::invalid(format!("`{}` is {ty}, which cannot hold its initial value {value}", tensor.name))
    };
    let mut each = |value: &dyn Fn(usize) -> f64| {
        (first..).zip(out.chunks_exact_mut(ty.size())).try_for_each(|(index, element)| {
            let bits = encode(ty, value(index)).ok_or_else(|| unfit(value(index)))?;
            element.iter_mut().zip(bits.to_le_bytes()).for_each(|(byte, new)| *byte = new);
            Ok(())
        })
    };
    match *init {
        Init::Constant(value) => fill(ty, encode(ty, value).ok_or_else(|| unfit(value))?, out),
        Init::Values(ref values) => each(&|index| values[index])?,
        Init::Iota { start, step } => each(&|index| start + step * index as f64)?,
        Init::Array(ref array) if array.element_type() == ty => {
            out.copy_from_slice(&array.bytes()[first * ty.size()..][..out.len()])
        }
        Init::Array(ref array) => {
            let own = array.element_type();
            each(&|index| decode(own, bits_of(&array.bytes()[index * own.size()..][..own.size()])))?;
        }
        Init::Normal { mean, std, seed } => random::normal(simd, ty, mean, std, seed, first as u64, out),
        Init::Uniform { low, high, seed } => random::uniform(simd, ty, low, high, seed, first as u64, out),
    }
    Ok(())
}

fn fill(ty: ElementType, bits: u32, out: &mut [u8]) {
    match ty.size() {
        1 => out.fill(bits as u8),
        2 => out.as_chunks_mut().0.fill((bits as u16).to_le_bytes()),
        _ => out.as_chunks_mut().0.fill(bits.to_le_bytes()),
    }
}

/// The outputs of replica 0. Those stored in row-major order are moved, not copied.
pub(super) fn outputs(
    context: &RunContext,
    mut memories: Vec<ReplicaMemory>,
) -> Result<Vec<(String, Array)>> {
    let output = |name: &String| {
        let named = &context.program.names[name];
        let tensor = &named.tensor;
        let read = |memory: &mut ReplicaMemory| {
            context.spares.clear();
            memory.allocate(tensor.var)?;
            let values = if is_stored_in_order(context, tensor) {
                memory.take(tensor.var)
            } else {
                memory.read(tensor)?
            };
            memory.release(tensor.var);
            Ok(values)
        };
        let mut values = match named.whole_shape {
            Some(_) => concatenate(memories.iter_mut().map(read), whole_bytes(named) as u64)?,
            None => read(&mut memories[0])?,
        };
        canonical_nans(tensor.ty, &mut values);
        Ok((name.clone(), Array::from_buffer(tensor.ty, named.shape(), values)))
    };
    context.program.outputs.iter().map(output).collect()
}
