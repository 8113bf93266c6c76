//! SIGTERM and SIGINT.

use std::sync::mpsc;
use std::{io, process, thread};

use tokio::runtime;
use tokio::signal::unix::{SignalKind, signal};

/// Catches both from the moment it is made, since as a container's first process it would otherwise
/// ignore them. Until [`Signals::defer`] is called, either ends the process at once: recovery can
/// be interrupted anywhere.
pub struct Signals(mpsc::Sender<mpsc::Sender<()>>);

impl Signals {
    pub fn catch() -> io::Result<Signals> {
        let runtime = runtime::Builder::new_current_thread().enable_io().build()?;
        let _context = runtime.enter();
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let (register, registered) = mpsc::channel::<mpsc::Sender<()>>();
        thread::Builder::new()
            .name("signals".into())
            .spawn(move || {
                runtime.block_on(async {
                    tokio::select! {
                        _ = terminate.recv() => {}
                        _ = interrupt.recv() => {}
                    }
                });
                tracing::info!("stopping");
                match registered.try_recv() {
                    Ok(waiter) => _ = waiter.send(()),
                    Err(_) => process::exit(0),
                }
            })?;
        Ok(Signals(register))
    }

    /// From now on a signal only makes the returned function return.
    pub fn defer(self) -> impl FnOnce() {
        let (waiter, signalled) = mpsc::channel();
        let _ = self.0.send(waiter);
        move || _ = signalled.recv()
    }
}
