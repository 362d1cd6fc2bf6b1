//! Aligned maps wait here, across loop trips too, and then run together over one cache-sized block at a time.
//!
//! They touch each variable place by place and only on its own tiles, so blocks are independent. Their scalars
//! were read when they joined, so scalar steps and broadcasts do not break the run.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use vertices::kernel::{Kernel, Operand};

use super::Context;
use super::memory::Memory;
use super::pool::Worker;
use super::surprises::{Moment, Sightings};
use crate::buffer::Buffer;
use crate::geometry::Layout;
use crate::graph::VarId;
use crate::{Error, Result};

/// The elements of each variable that are worked on at a time.
const BLOCK: usize = 1024;
/// These bound the queue's memory, and the wait between two reports of progress.
const MOST_ENTRIES: usize = 1 << 15;
const MOST_WORK: u64 = 1 << 32;

/// `out = kernel(inputs)` on whole variables of one layout.
pub(super) struct Aligned {
    pub kernel: Arc<Kernel>,
    pub out: VarId,
    pub inputs: Vec<VarId>,
    pub operations: u64,
}

pub(super) struct Queue<'a> {
    context: &'a Context<'a>,
    groups: Vec<Group<'a>>,
    group_of: FxHashMap<*const Layout, usize>,
    /// For each variable with queued work, its group and its place among that group's lanes.
    places: Vec<Option<(u32, u32)>>,
    uniforms: Vec<u32>,
    entries: usize,
    work: u64,
}

/// The work on the variables of one layout, which no other group touches.
struct Group<'a> {
    len: usize,
    lanes: Vec<Lane>,
    entries: Vec<Entry<'a>>,
    operations: u64,
}

struct Lane {
    var: VarId,
    size: usize,
    /// The queued work reads it before writing it.
    read_first: bool,
    /// Its values are dead after the queued work.
    dead: bool,
}

struct Entry<'a> {
    kernel: &'a Kernel,
    moment: Moment<'a>,
    uniforms: usize,
    out: u32,
    inputs: SmallVec<[u32; 4]>,
}

/// Part of a group: its first element, and each lane's bytes. A lane with none lives in scratch.
struct Chunk<'g, 'a> {
    group: &'g Group<'a>,
    first: usize,
    len: usize,
    lanes: Vec<Option<&'g mut [u8]>>,
}

impl<'a> Queue<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        let places = vec![None; context.graph.variables.len()];
        Self {
            context,
            groups: Vec::new(),
            group_of: FxHashMap::default(),
            places,
            uniforms: Vec::new(),
            entries: 0,
            work: 0,
        }
    }

    pub fn touches(&self, var: VarId) -> bool {
        self.places[var].is_some()
    }

    pub fn push(
        &mut self,
        memory: &mut Memory,
        map: &'a Aligned,
        moment: Moment<'a>,
        scalars: &[u32],
        key: u64,
    ) -> Result<()> {
        let uniforms = self.uniforms.len();
        map.kernel
            .bind(scalars, key, &mut self.uniforms)
            .map_err(|fault| Error::fault(moment.step, fault))?;
        self.context.sightings.collect(moment);
        let len = self.context.graph.variables[map.out].len;
        let number = *self.group_of.entry(Arc::as_ptr(&self.context.layouts[map.out])).or_insert_with(|| {
            self.groups.push(Group {
                len: len as usize,
                lanes: Vec::new(),
                entries: Vec::new(),
                operations: 0,
            });
            self.groups.len() - 1
        });
        let group = &mut self.groups[number];
        let mut lane = |var: VarId, read_first: bool| {
            let (_, lane) = *self.places[var].get_or_insert_with(|| {
                group.lanes.push(Lane { var, size: memory.element_size(var), read_first, dead: false });
                (number as u32, group.lanes.len() as u32 - 1)
            });
            group.lanes[lane as usize].dead = false;
            lane
        };
        let inputs = map.inputs.iter().map(|&input| lane(input, true)).collect();
        let out = lane(map.out, false);
        group.entries.push(Entry { kernel: &map.kernel, moment, uniforms, out, inputs });
        group.operations += map.operations;
        self.entries += 1;
        self.work += len;
        if self.entries >= MOST_ENTRIES || self.work >= MOST_WORK { self.flush(memory) } else { Ok(()) }
    }

    /// Frees a variable, once its queued work is done.
    pub fn release(&mut self, memory: &mut Memory, var: VarId) {
        match self.places[var] {
            Some((group, lane)) => self.groups[group as usize].lanes[lane as usize].dead = true,
            None => memory.release(var),
        }
    }

    pub fn flush(&mut self, memory: &mut Memory) -> Result<()> {
        if self.entries == 0 {
            return Ok(());
        }
        let (groups, mut uniforms) = (std::mem::take(&mut self.groups), std::mem::take(&mut self.uniforms));
        let lanes = || groups.iter().flat_map(|group| &group.lanes);
        self.group_of.clear();
        lanes().for_each(|lane| self.places[lane.var] = None);
        (self.entries, self.work) = (0, 0);

        // What starts as zeros or is written whole, and dies within the queue, never needs more than a block.
        lanes().filter(|lane| !lane.dead).try_for_each(|lane| memory.allocate(lane.var))?;
        let mut buffers: Vec<Buffer> = lanes().map(|lane| memory.take(lane.var)).collect();
        let mut chunks = Vec::new();
        let mut rest = &mut buffers[..];
        for group in &groups {
            let own;
            (own, rest) = rest.split_at_mut(group.lanes.len());
            group.cut(own, &mut chunks);
        }
        let work = groups
            .iter()
            .fold(0u64, |work, group| work.saturating_add(group.operations.saturating_mul(group.len as u64)));
        let result = self
            .context
            .pool
            .run(chunks, work, |worker, chunk| chunk.run(worker, &uniforms, &self.context.sightings));
        lanes()
            .zip(buffers)
            .filter(|(lane, _)| !lane.dead)
            .for_each(|(lane, buffer)| memory.put(lane.var, buffer));
        uniforms.clear();
        self.uniforms = uniforms;
        result
    }
}

impl<'a> Group<'a> {
    fn cut<'g>(&'g self, buffers: &'g mut [Buffer], chunks: &mut Vec<Chunk<'g, 'a>>) {
        const CHUNK_WORK: u64 = 1 << 19;
        const LEAST_BLOCKS: usize = 2;
        let chunk = ((CHUNK_WORK / self.operations) as usize / BLOCK).max(LEAST_BLOCKS) * BLOCK;
        // Long runs would otherwise make chunks so many that their lists outweigh the data.
        let chunk = chunk.max((self.len / 256).next_multiple_of(BLOCK));
        let mut cutters: Vec<_> = buffers
            .iter_mut()
            .zip(&self.lanes)
            .map(|(buffer, lane)| buffer.chunks_mut(chunk * lane.size))
            .collect();
        for first in (0..self.len).step_by(chunk) {
            let lanes = cutters.iter_mut().map(Iterator::next).collect();
            chunks.push(Chunk { group: self, first, len: chunk.min(self.len - first), lanes });
        }
    }
}

impl Chunk<'_, '_> {
    fn run(mut self, worker: &mut Worker, uniforms: &[u32], sightings: &Sightings) -> Result<()> {
        let Worker { scratch, staging, .. } = worker;
        const SCRATCH_BYTES: usize = BLOCK * size_of::<u32>();
        let spare = staging.space(self.lanes.iter().filter(|lane| lane.is_none()).count() * SCRATCH_BYTES);
        for start in (0..self.len).step_by(BLOCK) {
            let (len, mut spare) = (BLOCK.min(self.len - start), spare.chunks_mut(SCRATCH_BYTES));
            let mut blocks: SmallVec<[&mut [u8]; 8]> = SmallVec::new();
            for (bytes, lane) in self.lanes.iter_mut().zip(&self.group.lanes) {
                let bytes = match bytes {
                    Some(bytes) => &mut bytes[start * lane.size..],
                    None => {
                        let bytes = spare.next().unwrap_or_default();
                        if lane.read_first {
                            bytes.fill(0);
                        }
                        bytes
                    }
                };
                blocks.push(&mut bytes[..len * lane.size]);
            }
            for entry in &self.group.entries {
                let out = std::mem::take(&mut blocks[entry.out as usize]);
                let operand = |&lane: &u32| {
                    if lane == entry.out { Operand::Out } else { Operand::Bytes(blocks[lane as usize]) }
                };
                let inputs: SmallVec<[Operand; 4]> = entry.inputs.iter().map(operand).collect();
                let result = entry.kernel.run(
                    scratch,
                    &uniforms[entry.uniforms..],
                    &inputs,
                    out,
                    (self.first + start) as u64,
                    1,
                );
                result.map_err(|fault| Error::fault(entry.moment.step, fault))?;
                sightings.collect(entry.moment);
                drop(inputs);
                blocks[entry.out as usize] = out;
            }
        }
        Ok(())
    }
}
