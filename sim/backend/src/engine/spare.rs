//! Buffers that were freed. Taking one again touches no new pages, and often finds it in the cache.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::buffer::Buffer;
use crate::error::Result;

const MOST_BYTES: usize = 64 << 20;
const MOST_BUFFERS: usize = 64;

/// The latest to be freed comes last.
#[derive(Default)]
pub(super) struct Spares(Mutex<VecDeque<Buffer>>);

impl Spares {
    /// A buffer for the variable of this name, with any contents unless it is to be `zeroed`.
    pub fn take(&self, len: usize, name: &str, zeroed: bool) -> Result<Buffer> {
        let mut spares = self.0.lock();
        let found = spares.iter().rposition(|spare| spare.len() == len).and_then(|at| spares.remove(at));
        let Some(mut buffer) = found else {
            trim(&mut spares, MOST_BYTES.saturating_sub(len));
            drop(spares);
            return Buffer::try_zeroed(len, name);
        };
        drop(spares);
        if zeroed {
            buffer.fill(0);
        }
        Ok(buffer)
    }

    /// Working space as large as a variable that is in memory.
    pub fn working(&self, len: usize) -> Buffer {
        self.take(len, "", false).unwrap_or_else(|_| Buffer::zeroed(len))
    }

    /// The latest stays whatever its size, until a buffer of another size is needed.
    pub fn give(&self, buffer: Buffer) {
        let mut spares = self.0.lock();
        trim(&mut spares, MOST_BYTES);
        spares.push_back(buffer);
    }

    /// Gives them all back to the host.
    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

fn trim(spares: &mut VecDeque<Buffer>, most_bytes: usize) {
    let mut bytes: usize = spares.iter().map(|spare| spare.len()).sum();
    while bytes > most_bytes || spares.len() > MOST_BUFFERS {
        bytes -= spares.pop_front().map_or(0, |oldest| oldest.len());
    }
}
