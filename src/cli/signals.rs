//! The signals that stop the server or make it reload.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::{io, process, thread};

use nix::sys::signal::{SigSet, Signal};

/// Makes a write past `ulimit -f` fail, as it does on a full disk, instead of ending the process.
/// Only this thread and those that it goes on to start are affected.
pub fn survive_file_size_limit() -> io::Result<()> {
    Ok(SigSet::from(Signal::SIGXFSZ).thread_block()?)
}

/// Makes SIGINT and SIGTERM end the process at once, with 130 and 143, even as a container's first
/// process or a script's background job. Must be called before any other thread starts.
pub fn exit_when_asked() -> io::Result<()> {
    let signals = Signal::SIGTERM | Signal::SIGINT;
    signals.thread_block()?;
    let wait = move || {
        signals
            .wait()
            .map(|signal| process::exit(128 + signal as i32))
    };
    thread::Builder::new().spawn(wait).map(drop)
}

/// Takes SIGTERM, SIGINT and SIGHUP, which a container's first process would otherwise ignore.
pub struct Signals {
    is_serving: Arc<AtomicBool>,
    stop: SyncSender<Order>,
    orders: Receiver<Order>,
}

pub enum Order {
    Reload,
    /// With the reason, if it is a failure.
    Stop(Option<String>),
}

impl Signals {
    /// Must be called before any other thread starts, since threads inherit the blocked signals.
    ///
    /// At first SIGTERM and SIGINT end the process at once: recovery can be interrupted anywhere.
    pub fn catch() -> io::Result<Signals> {
        let signals = Signal::SIGTERM | Signal::SIGINT | Signal::SIGHUP;
        signals.thread_block()?;
        let (order, orders) = mpsc::sync_channel(1);
        let stop = order.clone();
        let is_serving = Arc::new(AtomicBool::new(false));
        let stops_cleanly = is_serving.clone();
        let wait = move || {
            while signals.wait() == Ok(Signal::SIGHUP) {
                // If a reload is already waiting, it will read the latest files.
                let _ = order.try_send(Order::Reload);
            }
            tracing::info!("stopping");
            if !stops_cleanly.load(SeqCst) {
                process::exit(0);
            }
            let _ = order.send(Order::Stop(None));
        };
        thread::Builder::new().name("signals".into()).spawn(wait)?;
        Ok(Signals {
            is_serving,
            stop,
            orders,
        })
    }

    /// For the server to stop itself, with a reason.
    pub fn stopper(&self) -> Box<dyn FnOnce(String) + Send> {
        let stop = self.stop.clone();
        Box::new(move |fault| drop(stop.send(Order::Stop(Some(fault)))))
    }

    /// From now on, SIGTERM and SIGINT are only orders too.
    pub fn orders(self) -> impl Iterator<Item = Order> {
        self.is_serving.store(true, SeqCst);
        self.orders.into_iter()
    }
}
