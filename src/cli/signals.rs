//! The signals that stop the server or make it reload.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver};
use std::{io, process, thread};

use nix::sys::signal::{SigSet, Signal};

/// Makes a write past `ulimit -f` fail, as it does on a full disk, instead of ending the process.
/// Only this thread and those that it goes on to start are affected.
pub fn survive_file_size_limit() -> io::Result<()> {
    Ok(SigSet::from(Signal::SIGXFSZ).thread_block()?)
}

/// Takes SIGTERM, SIGINT and SIGHUP, which a container's first process would otherwise ignore.
pub struct Signals {
    is_serving: Arc<AtomicBool>,
    hangups: Receiver<()>,
}

impl Signals {
    /// Must be called before any other thread starts, since threads inherit the blocked signals.
    ///
    /// At first SIGTERM and SIGINT end the process at once: recovery can be interrupted anywhere.
    pub fn catch() -> io::Result<Signals> {
        let signals = Signal::SIGTERM | Signal::SIGINT | Signal::SIGHUP;
        signals.thread_block()?;
        let (hang_up, hangups) = mpsc::sync_channel(1);
        let is_serving = Arc::new(AtomicBool::new(false));
        let stops_cleanly = is_serving.clone();
        let wait = move || {
            while signals.wait() == Ok(Signal::SIGHUP) {
                // If a reload is already waiting, it will read the latest files.
                let _ = hang_up.try_send(());
            }
            tracing::info!("stopping");
            if !stops_cleanly.load(SeqCst) {
                process::exit(0);
            }
        };
        thread::Builder::new().name("signals".into()).spawn(wait)?;
        Ok(Signals {
            is_serving,
            hangups,
        })
    }

    /// Yields once for each SIGHUP. From now on, SIGTERM and SIGINT only end this iterator.
    pub fn hangups_until_stopped(self) -> impl Iterator<Item = ()> {
        self.is_serving.store(true, SeqCst);
        self.hangups.into_iter()
    }
}
