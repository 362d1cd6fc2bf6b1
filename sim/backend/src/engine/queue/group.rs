//! Queued maps on variables that lie alike, which run together a block at a time.

use std::cmp::Reverse;

use smallvec::SmallVec;
use vertices::kernel::{Kernel, Operand, Upcoming};

use crate::buffer::Buffer;
use crate::engine::memory::ReplicaMemory;
use crate::engine::surprises::{Moment, Sightings};
use crate::engine::workers::Workspace;
use crate::error::{Error, Result};
use crate::ids::VarId;

/// The elements of each variable that are worked on at a time.
const BLOCK: usize = 1024;

/// The work on the variables of one layout, which no other group touches.
pub(super) struct LayoutGroup<'a> {
    pub len: usize,
    pub variables: Vec<QueuedVariable>,
    pub entries: Vec<QueuedMap<'a>>,
}

pub(super) struct QueuedVariable {
    pub var: VarId,
    pub size: usize,
    /// The queued work reads it before writing it.
    pub read_first: bool,
    pub is_written: bool,
    /// Its values are dead after the queued work.
    pub dead: bool,
}

pub(super) struct QueuedMap<'a> {
    pub kernel: &'a Kernel,
    pub operations: u64,
    pub moment: Moment<'a>,
    pub uniforms: usize,
    pub out: u32,
    pub inputs: SmallVec<[u32; 4]>,
}

/// Part of a group: its first element, and each variable's bytes.
pub(super) struct Chunk<'g, 'a> {
    group: &'g LayoutGroup<'a>,
    first: usize,
    len: usize,
    variables: Vec<Bytes<'g>>,
}

enum Bytes<'g> {
    /// The variable is not in memory, and lives a block at a time in scratch.
    Scratch,
    /// Other replicas may share these.
    Read(&'g [u8]),
    Written(&'g mut [u8]),
}

impl<'a> LayoutGroup<'a> {
    pub fn operations(&self) -> u64 {
        self.entries.iter().map(|entry| entry.operations).sum()
    }

    /// The smallest groups that share no variable. The host's prefetcher can follow only a few arrays at once.
    pub fn into_independent(self) -> Vec<Self> {
        // Each variable points to an earlier one of its group, but for the first.
        let mut leaders = Vec::from_iter(0..self.variables.len());
        let first_of = |leaders: &mut [usize], mut variable: usize| {
            while leaders[variable] != variable {
                leaders[variable] = leaders[leaders[variable]];
                variable = leaders[variable];
            }
            variable
        };
        for entry in &self.entries {
            for &input in &entry.inputs {
                let [a, b] = [entry.out, input].map(|variable| first_of(&mut leaders, variable as usize));
                leaders[a.max(b)] = a.min(b);
            }
        }
        let (mut groups, mut places) = (Vec::new(), Vec::<(usize, u32)>::new());
        for (variable, leader) in self.variables.into_iter().zip(leaders) {
            let group = places.get(leader).map_or(groups.len(), |place| place.0);
            if group == groups.len() {
                groups.push(Self { len: self.len, variables: Vec::new(), entries: Vec::new() });
            }
            places.push((group, groups[group].variables.len() as u32));
            groups[group].variables.push(variable);
        }
        for entry in self.entries {
            let (group, out) = places[entry.out as usize];
            let inputs = entry.inputs.iter().map(|&input| places[input as usize].1).collect();
            groups[group].entries.push(QueuedMap { out, inputs, ..entry });
        }
        groups
    }

    /// `lent` gives the bytes of each variable that is written, in order.
    pub fn cut<'g>(
        &'g self,
        memory: &'g ReplicaMemory,
        lent: &mut impl Iterator<Item = &'g mut Buffer>,
        chunks: &mut Vec<Chunk<'g, 'a>>,
    ) {
        const CHUNK_WORK: u64 = 1 << 21;
        const LEAST_BLOCKS: usize = 2;
        let chunk = ((CHUNK_WORK / self.operations()) as usize / BLOCK).max(LEAST_BLOCKS) * BLOCK;
        // A short array still has a part for each of a few threads.
        let chunk = chunk.min((self.len / 8).max(32 * BLOCK).next_multiple_of(BLOCK));
        // Long runs would otherwise make chunks so many that their lists outweigh the data.
        let chunk = chunk.max((self.len / 256).next_multiple_of(BLOCK));
        let first_chunk = chunks.len();
        let starts = (0..self.len).step_by(chunk);
        chunks.extend(starts.map(|first| Chunk {
            group: self,
            first,
            len: chunk.min(self.len - first),
            variables: Vec::new(),
        }));
        for queued in &self.variables {
            let written = queued.is_written.then(|| lent.next()).flatten();
            let written = written
                .into_iter()
                .flat_map(|buffer| buffer.chunks_mut(chunk * queued.size))
                .map(Bytes::Written);
            let mut parts =
                written.chain(memory.bytes(queued.var).chunks(chunk * queued.size).map(Bytes::Read));
            for own in &mut chunks[first_chunk..] {
                own.variables.push(parts.next().unwrap_or(Bytes::Scratch));
            }
        }
    }
}

impl Chunk<'_, '_> {
    pub fn run(mut self, workspace: &mut Workspace, uniforms: &[u32], sightings: &Sightings) -> Result<()> {
        let Workspace { scratch, staging, .. } = workspace;
        const SCRATCH_BYTES: usize = BLOCK * size_of::<u32>();
        let spare = staging.space(
            self.variables.iter().filter(|bytes| matches!(bytes, Bytes::Scratch)).count() * SCRATCH_BYTES,
        );
        // Memory would otherwise stand idle while this one runs.
        let slowest =
            (0..self.group.entries.len()).min_by_key(|&at| Reverse(self.group.entries[at].operations));
        for start in (0..self.len).step_by(BLOCK) {
            let (len, mut spare) = (BLOCK.min(self.len - start), spare.chunks_mut(SCRATCH_BYTES));
            let mut blocks: SmallVec<[Bytes; 8]> = SmallVec::new();
            let mut upcoming: Upcoming = [&[]; _];
            let mut unfilled = upcoming.iter_mut();
            let mut expect = |rest| unfilled.next().into_iter().for_each(|place| *place = rest);
            for (bytes, queued) in self.variables.iter_mut().zip(&self.group.variables) {
                let block = start * queued.size..(start + len) * queued.size;
                blocks.push(match bytes {
                    Bytes::Read(bytes) => {
                        expect(&bytes[block.end..]);
                        Bytes::Read(&bytes[block])
                    }
                    Bytes::Written(bytes) => {
                        let (own, rest) = bytes[block.start..].split_at_mut(block.len());
                        expect(rest);
                        Bytes::Written(own)
                    }
                    Bytes::Scratch => {
                        let bytes = &mut spare.next().unwrap_or_default()[..block.len()];
                        if queued.read_first {
                            bytes.fill(0);
                        }
                        Bytes::Written(bytes)
                    }
                });
            }
            for (number, entry) in self.group.entries.iter().enumerate() {
                let Bytes::Written(out) = std::mem::replace(&mut blocks[entry.out as usize], Bytes::Scratch)
                else {
                    unreachable!("a map's result is marked as written")
                };
                let operand = |&input: &u32| match &blocks[input as usize] {
                    Bytes::Read(bytes) => Operand::Bytes(bytes),
                    Bytes::Written(bytes) => Operand::Bytes(bytes),
                    Bytes::Scratch => Operand::Out,
                };
                let mut inputs = SmallVec::<[Operand; 4]>::new();
                entry.inputs.iter().for_each(|input| inputs.push(operand(input)));
                let result = entry.kernel.run_reading_ahead(
                    scratch,
                    &uniforms[entry.uniforms..],
                    &inputs,
                    out,
                    ((self.first + start) as u64, 1),
                    if Some(number) == slowest { &upcoming } else { &[&[]; _] },
                );
                result.map_err(|fault| Error::fault(entry.moment.step, fault))?;
                sightings.collect(entry.moment);
                drop(inputs);
                blocks[entry.out as usize] = Bytes::Written(out);
            }
        }
        Ok(())
    }
}
