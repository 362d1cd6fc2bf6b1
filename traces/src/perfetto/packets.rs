//! Streams packets out in compressed batches, with each string stated once.

use std::io::{self, Write};

use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};
use prost::encoding::{decode_varint, message};
use rustc_hash::FxHashMap;

use super::proto::{
    InternedData, InternedString, NEEDS_STATE, STATE_CLEARED, TRACE_PACKET_FIELD, TracePacket,
};

/// Perfetto wants a compressed packet to stay under 512 KB.
const BATCH_BYTES: usize = 256 << 10;

/// Whether a file that starts with these bytes is a trace, whose first packet is always a compressed batch.
pub fn is_trace(start: &[u8]) -> bool {
    const PACKET_KEY: &[u8] = &[0x0a];
    const BATCH_KEY: &[u8] = &[0x92, 0x03];
    let Some(mut rest) = start.strip_prefix(PACKET_KEY) else { return false };
    decode_varint(&mut rest).is_ok() && rest.starts_with(BATCH_KEY)
}

pub(super) struct Packets<W> {
    out: W,
    batch: Vec<u8>,
    is_first: bool,
    /// Every id is made with this, so that two traces with different labels share none, and can be joined.
    label_hash: u32,
    known: [FxHashMap<Box<str>, u64>; 4],
    /// The strings that the next packet introduces.
    fresh: InternedData,
}

/// Perfetto numbers the interned strings of each of these tables separately.
#[derive(Clone, Copy)]
pub(super) enum StringTable {
    Category,
    Name,
    Key,
    Value,
}

impl<W: Write> Packets<W> {
    pub fn new(label: &str, out: W) -> Self {
        let mut checksum = Crc::new();
        checksum.update(label.as_bytes());
        Self {
            out,
            // Perfetto keeps ids as signed numbers.
            label_hash: checksum.sum() >> 2,
            batch: Vec::new(),
            is_first: true,
            known: Default::default(),
            fresh: InternedData::default(),
        }
    }

    pub fn intern(&mut self, kind: StringTable, text: &str) -> u64 {
        let known = &mut self.known[kind as usize];
        if let Some(&iid) = known.get(text) {
            return iid;
        }
        let iid = known.len() as u64 + 1;
        known.insert(text.into(), iid);
        let fresh = match kind {
            StringTable::Category => &mut self.fresh.event_categories,
            StringTable::Name => &mut self.fresh.event_names,
            StringTable::Key => &mut self.fresh.debug_annotation_names,
            StringTable::Value => &mut self.fresh.debug_annotation_string_values,
        };
        fresh.push(InternedString { iid: Some(iid), text: Some(text.into()) });
        iid
    }

    pub fn push(&mut self, mut packet: TracePacket) -> io::Result<()> {
        self.label_ids(&mut packet);
        packet.sequence_flags =
            Some(if std::mem::take(&mut self.is_first) { STATE_CLEARED } else { NEEDS_STATE });
        packet.interned_data =
            Some(std::mem::take(&mut self.fresh)).filter(|fresh| *fresh != InternedData::default());
        message::encode(TRACE_PACKET_FIELD, &packet, &mut self.batch);
        if self.batch.len() >= BATCH_BYTES { self.write_batch() } else { Ok(()) }
    }

    fn label_ids(&self, packet: &mut TracePacket) {
        packet.trusted_packet_sequence_id = Some(1 + self.label_hash);
        let label = |id: &mut u64| *id ^= u64::from(self.label_hash) << 32;
        if let Some(track) = &mut packet.track_descriptor {
            track.uuid.iter_mut().chain(&mut track.parent_uuid).for_each(label);
        }
        if let Some(event) = &mut packet.track_event {
            let flows = event.flow_ids.iter_mut().chain(&mut event.terminating_flow_ids);
            event.track_uuid.iter_mut().chain(flows).for_each(label);
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        if !self.batch.is_empty() {
            self.write_batch()?;
        }
        self.out.flush()
    }

    fn write_batch(&mut self) -> io::Result<()> {
        let mut zlib = ZlibEncoder::new(Vec::new(), Compression::new(3));
        zlib.write_all(&self.batch)?;
        let packet = TracePacket { compressed_packets: Some(zlib.finish()?), ..TracePacket::default() };
        self.batch.clear();
        message::encode(TRACE_PACKET_FIELD, &packet, &mut self.batch);
        self.out.write_all(&self.batch)?;
        self.batch.clear();
        Ok(())
    }
}
