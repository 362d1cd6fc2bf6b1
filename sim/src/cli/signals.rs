//! Removes the drafts of files when a signal ends the command.

#![allow(unsafe_code)]

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::{Handle, Signals};

use crate::file::atomic;

/// Watches for signals on the thread that would otherwise only wait for the command.
pub(super) struct Watch(Option<Signals>);

/// Ends the watch when it is dropped.
pub(super) struct Relief(Option<Handle>);

impl Watch {
    /// If the host refuses, signals act as they do by default.
    pub fn start() -> (Self, Relief) {
        let wanted = [SIGINT, SIGTERM, SIGHUP, SIGXFSZ].into_iter().filter(|&signal| !is_ignored(signal));
        let signals = Signals::new(wanted).ok();
        let relief = Relief(signals.as_ref().map(Signals::handle));
        (Self(signals), relief)
    }

    pub fn keep(mut self) {
        // A write past the limit on file size fails by itself, once its signal is caught.
        if let Some(signal) = self.0.iter_mut().flat_map(Signals::forever).find(|&signal| signal != SIGXFSZ) {
            atomic::abandon_drafts();
            // Dying of the signal is what tells a shell to stop its script too.
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    }
}

impl Drop for Relief {
    fn drop(&mut self) {
        self.0.iter().for_each(Handle::close);
    }
}

/// As `nohup` arranges, and a shell for its background jobs.
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills in the current one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
