//! Turns a lack of the host's memory into the command's error, where Rust would abort.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Mutex;

use super::failure;
use crate::Error;
use crate::file::atomic;

/// The system's allocator. Outside a command, it is nothing more.
pub struct Allocator;

/// Memory that is given back so that the error can be written, and whether that is to be JSON too.
static RESERVE: Mutex<Option<(Vec<u8>, bool)>> = Mutex::new(None);

pub(super) fn report_exhaustion(json: bool) {
    let reserve = Vec::with_capacity(8 << 20);
    if let Ok(mut armed) = RESERVE.lock() {
        *armed = Some((reserve, json));
    }
}

// SAFETY: every call goes to `System` as it came, and its result is returned as it is or the process ends.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract, and the block came from `System`.
        checked(unsafe { System.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract, and the block came from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline]
fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        exhausted();
    }
    block
}

/// Returns only if it cannot report, and leaves the failure to Rust.
#[cold]
fn exhausted() {
    thread_local!(static REPORTING: Cell<bool> = const { Cell::new(false) });
    if REPORTING.get() {
        return;
    }
    // Other threads that run out wait here for the end.
    let Ok(mut armed) = RESERVE.lock() else { return };
    let Some((reserve, json)) = armed.take() else { return };
    REPORTING.set(true);
    drop(reserve);
    atomic::abandon_drafts();
    let error = Error::limit("this computer has no memory left for the simulation")
        .with_help("try `--timing-only`, fewer `--threads` or a smaller program");
    std::process::exit(failure::report(&error, json).into())
}
