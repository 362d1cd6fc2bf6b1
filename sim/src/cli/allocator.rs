//! Ends the command with its usual error when the system refuses memory, where Rust would abort.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;
use std::sync::OnceLock;

use backend::error::Error;

/// The system's allocator. Outside a command, it is nothing more.
pub struct Allocator;

/// What goes to stderr and to stdout, and the exit code. They are made in advance, as that takes memory.
static LAST_WORDS: OnceLock<(String, String, u8)> = OnceLock::new();

pub(super) fn report_exhaustion(json: bool) {
    let error = Error::limit("this computer has no memory left for the simulation")
        .with_help("try `--timing-only`, fewer `--threads` or a smaller program");
    // Stdout gets its buffer at its first use.
    drop(std::io::stdout());
    let summary = if json { format!("{}\n", error.to_json()) } else { String::new() };
    LAST_WORDS.get_or_init(|| (format!("error: {error}\n"), summary, error.kind().exit_code()));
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
    if block.is_null()
        && let Some((message, summary, code)) = LAST_WORDS.get()
    {
        // The lock is held to the end, so that other threads that run out say nothing.
        let mut stderr = std::io::stderr().lock();
        let _ = stderr.write_all(message.as_bytes());
        let _ = std::io::stdout().write_all(summary.as_bytes());
        std::process::exit((*code).into())
    }
    block
}
