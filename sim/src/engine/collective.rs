//! The values of collectives. Replicas are added in order, in 32 bits, and the result is rounded once.

use vertices::formula::{Binary, Formula, Op, Reduction};
use vertices::kernel::{Kernel, Operand, reduce};

use super::Context;
use super::code::Meeting;
use super::machine::Machine;
use crate::array::encode;
use crate::buffer::Buffer;
use crate::graph::{Exchange, ExchangeKind};
use crate::{Error, Result};

/// `machines` are all the replicas, or one that stands for all.
pub(super) fn meet<'a>(context: &Context, meeting: &'a Meeting, machines: &mut [Machine<'a>]) -> Result<()> {
    let Some(exchange @ Exchange { kind, dst, src, .. }) = meeting.exchange else { return Ok(()) };
    machines.iter_mut().try_for_each(|machine| machine.settle(&[dst.var, src.var]))?;
    let common = match kind {
        ExchangeKind::AllReduce | ExchangeKind::ReduceScatter => {
            Some(combine(context, meeting, exchange, machines)?)
        }
        ExchangeKind::AllGather => {
            Some(concatenate(machines.iter().map(|machine| machine.memory.read(src)), dst.bytes())?)
        }
        ExchangeKind::OwnShard => None,
    };
    for (replica, machine) in machines.iter_mut().enumerate() {
        match (kind, &common) {
            (ExchangeKind::ReduceScatter, Some(whole)) => {
                machine.memory.write(dst, &shard(whole, replica, dst.bytes()))
            }
            (_, Some(whole)) => machine.memory.write(dst, whole),
            (_, None) => machine.memory.write(dst, &shard(&machine.memory.read(src)?, replica, dst.bytes())),
        }
    }
    Ok(())
}

fn combine<'a>(
    context: &Context,
    meeting: &'a Meeting,
    exchange: &Exchange,
    machines: &mut [Machine<'a>],
) -> Result<Buffer> {
    let (src, replicas) = (&exchange.src, context.graph.replicas);
    let mut sums = vec![reduce::identity(Reduction::Sum, src.ty); src.elements() as usize];
    for machine in &*machines {
        let own = machine.memory.read(src)?;
        (0..replicas as usize / machines.len())
            .for_each(|_| reduce::columns(context.simd, Reduction::Sum, src.ty, &own, &mut sums));
    }
    let (mut formula, wide) = (Formula::default(), reduce::accumulator_type(src.ty));
    let mut result = formula.input(wide, false);
    if exchange.mean {
        let count = formula.push(Op::Constant(encode(wide, replicas.into()).unwrap_or_default()), wide);
        result = formula.push(Op::Binary(Binary::Divide, result, count), wide);
    }
    formula.push(Op::Cast(result), exchange.dst.ty);
    let kernel = Kernel::compile(&formula, context.graph.float, context.simd);
    let (mut uniforms, mut out) = (Vec::new(), Buffer::zeroed(sums.len() * exchange.dst.ty.size()));
    let inputs = [Operand::Bytes(bytemuck::cast_slice(&sums))];
    (kernel.bind(&[], machines[0].rounding_key(meeting.step, &meeting.name, 0), &mut uniforms))
        .and_then(|()| {
            context
                .pool
                .with_worker(|worker| kernel.run(&mut worker.scratch, &uniforms, &inputs, &mut out, 0, 1))
        })
        .map_err(|fault| Error::fault(&meeting.name, fault))?;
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
