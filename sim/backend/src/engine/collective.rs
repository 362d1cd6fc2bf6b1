//! The values of collectives. Replicas are added in order, in 32 bits, and the result is rounded once.

use vertices::formula::{Binary, Formula, Op, Reduction};
use vertices::kernel::{Kernel, Operand, reduce};

use super::code::Rendezvous;
use super::context::RunContext;
use super::machine::Machine;
use crate::array::encode;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::program::{CollectiveKind, CollectiveStep};

/// `machines` are all the replicas, or one that stands for all.
pub(super) fn meet<'a>(
    context: &RunContext,
    rendezvous: &'a Rendezvous,
    machines: &mut [Machine<'a>],
) -> Result<()> {
    let Some(collective @ CollectiveStep { kind, dst, src, .. }) = rendezvous.collective else {
        return Ok(());
    };
    machines.iter_mut().try_for_each(|machine| machine.make_ready(&[dst.var, src.var]))?;
    let common = match kind {
        CollectiveKind::AllReduce | CollectiveKind::ReduceScatter => {
            Some(combine(context, rendezvous, collective, machines)?)
        }
        CollectiveKind::AllGather => {
            Some(concatenate(machines.iter().map(|machine| machine.memory.read(src)), dst.bytes())?)
        }
        CollectiveKind::OwnShard => None,
    };
    for (replica, machine) in machines.iter_mut().enumerate() {
        match (kind, &common) {
            (CollectiveKind::ReduceScatter, Some(whole)) => {
                machine.memory.write(dst, &shard(whole, replica, dst.bytes()))
            }
            (_, Some(whole)) => machine.memory.write(dst, whole),
            (_, None) => machine.memory.write(dst, &shard(&machine.memory.read(src)?, replica, dst.bytes())),
        }
    }
    Ok(())
}

fn combine<'a>(
    context: &RunContext,
    rendezvous: &'a Rendezvous,
    collective: &CollectiveStep,
    machines: &mut [Machine<'a>],
) -> Result<Buffer> {
    let (src, replicas) = (&collective.src, context.program.replicas);
    let mut sums = vec![reduce::identity(Reduction::Sum, src.ty); src.elements() as usize];
    for machine in &*machines {
        let own = machine.memory.read(src)?;
        (0..replicas as usize / machines.len())
            .for_each(|_| reduce::columns(context.simd, Reduction::Sum, src.ty, &own, &mut sums));
    }
    let (mut formula, wide) = (Formula::default(), reduce::accumulator_type(src.ty));
    let mut result = formula.input(wide, false);
    if collective.mean {
        let count = formula.push(Op::Constant(encode(wide, replicas.into()).unwrap_or_default()), wide);
        result = formula.push(Op::Binary(Binary::Divide, result, count), wide);
    }
    formula.push(Op::Cast(result), collective.dst.ty);
    let kernel = Kernel::compile(&formula, context.program.float, context.simd);
    let (mut uniforms, mut out) = (Vec::new(), Buffer::zeroed(sums.len() * collective.dst.ty.size()));
    let inputs = [Operand::Bytes(bytemuck::cast_slice(&sums))];
    let Machine { keys, memory, .. } = &mut machines[0];
    let key = keys.next(rendezvous.step, &rendezvous.name, 0, &memory.slots);
    (kernel.bind(&[], key, &mut uniforms))
        .and_then(|()| {
            context.workers.with_workspace(|workspace| {
                kernel.run(&mut workspace.scratch, &uniforms, &inputs, &mut out, 0, 1)
            })
        })
        .map_err(|fault| Error::fault(&rendezvous.name, fault))?;
    Ok(out)
}

/// One replica's equal part of a whole, padded with zeros.
pub(super) fn shard(whole: &[u8], replica: usize, bytes: u64) -> Buffer {
    let mut part = Buffer::zeroed(bytes as usize);
    let own = whole.chunks(part.len().max(1)).nth(replica).unwrap_or_default();
    part[..own.len()].copy_from_slice(own);
    part
}

/// The replicas' parts end to end, without the padding.
pub(super) fn concatenate(parts: impl Iterator<Item = Result<Buffer>>, bytes: u64) -> Result<Buffer> {
    let mut whole = Buffer::zeroed(bytes as usize);
    let mut filled = 0;
    for part in parts {
        let part = part?;
        let len = part.len().min(whole.len() - filled);
        whole[filled..filled + len].copy_from_slice(&part[..len]);
        filled += len;
    }
    Ok(whole)
}
