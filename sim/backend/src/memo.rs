//! The remembered results of a pure function, within a bound on their memory.

use std::hash::Hash;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// Past this, a table starts again from empty. A sweep of any length then takes bounded memory. The prices of one
/// large model's training take about a third of it.
const MOST_BYTES: usize = 384 << 20;

pub struct Memo<K, V> {
    /// The results, and roughly the bytes that they take.
    table: Mutex<(FxHashMap<K, V>, usize)>,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self { table: Mutex::default() }
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn get(&self, key: &K) -> Option<V> {
        self.table.lock().0.get(key).cloned()
    }

    /// `bytes` is roughly what the key and the value keep alive beyond themselves.
    fn insert(&self, key: K, value: V, bytes: usize) {
        let (results, total) = &mut *self.table.lock();
        if *total > MOST_BYTES {
            (*results, *total) = Default::default();
        }
        *total += bytes + size_of::<(K, V)>();
        results.insert(key, value);
    }

    /// `compute` gives the value and its bytes. It runs without the lock, so two threads may both run it.
    pub fn get_or_compute(&self, key: K, compute: impl FnOnce(&K) -> (V, usize)) -> V {
        self.get(&key).unwrap_or_else(|| {
            let (value, bytes) = compute(&key);
            self.insert(key, value.clone(), bytes);
            value
        })
    }
}
