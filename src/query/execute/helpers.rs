//! Running a share of a query on the spare cores of a single node.
//!
//! Each helper is a thread with a fork of the statement's scan. It runs the share as a cluster's
//! leader does, and sends the same records, which the statement's own thread merges.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;
use std::{mem, thread};

use super::gather::Take;
use super::job::Outlet;
use super::join_table::Rows;
use super::read::Reading;
use super::records::Record;
use super::{Flow, Machine, SetAside};
use crate::query::functions::Moment;
use crate::query::plan::{Var, Work};
use crate::query::source::encode;
use crate::query::{Account, Budget, Code, Error, Result, STACK_SIZE};

/// A statement's helpers get one part in this many of the reserve that is free.
const PARTS_OF_RESERVE: usize = 8;
/// No helper is started with less.
const LEAST_MEMORY: usize = 1 << 20;
/// The first page is small, for a reader that wants few records, and they double from there.
const FIRST_PAGE: usize = 2 << 10;
const LARGEST_PAGE: usize = 64 << 10;
/// How often a statement that only waits looks at its clock.
const PATIENCE: Duration = Duration::from_millis(10);

/// Whole records on their way to the statement.
struct Pages<'b> {
    page: Vec<u8>,
    full_at: usize,
    sender: SyncSender<Vec<u8>>,
    memory: Account<'b>,
}

impl Pages<'_> {
    fn turn(&mut self) -> Result<()> {
        self.full_at = LARGEST_PAGE.min(2 * self.full_at);
        // It is held until it is taken, while the next is written.
        (self.memory).charge((2 * self.page.capacity()).saturating_sub(self.memory.bytes()))?;
        (self.sender.send(mem::take(&mut self.page))).map_err(|_| Error::cancelled())
    }
}

impl Outlet for Pages<'_> {
    fn send(&mut self, record: &Record) -> Result<()> {
        postcard::to_io(record, &mut self.page).expect("every record has an encoding");
        match self.page.len() >= self.full_at {
            true => self.turn(),
            false => Ok(()),
        }
    }
}

impl<'p> Machine<'p> {
    /// Has helpers finish the scan that has paused, unless memory is too short for any.
    pub(super) fn call_helpers(
        &mut self,
        reading: Reading,
        (work, tables): (&Work, &[(Var, &Rows)]),
        set_aside: &mut SetAside,
        take: Take<'_, 'p>,
    ) -> Result<Flow> {
        let engine = self.buckets[reading.bucket].engine();
        let reserve = engine.reserve();
        let memory = reserve.limit().saturating_sub(reserve.taken()) / PARTS_OF_RESERVE;
        let threads = engine.spare_cores().take(memory / LEAST_MEMORY);
        let Some(memory) = memory.checked_div(threads.count()) else {
            return Ok(Flow::Go);
        };
        let scan = self.relays[reading.document]
            .paused
            .take()
            .expect("it has paused");
        let mut scans = Vec::from_iter((1..threads.count()).map(|_| Box::new(scan.fork())));
        scans.push(scan);
        // Cold events come oldest first, so that each would take its turn among the latest ten.
        let is_sorted = matches!(work, Work::Results(select, _) if !select.order.is_empty());
        scans
            .iter_mut()
            .for_each(|scan| scan.is_backwards = is_sorted);

        let (layout, started, time_left) =
            (self.layout, self.moment.started, self.budget.time_left());
        let is_abandoned = Arc::new(AtomicBool::new(false));
        let help = |bucket, scan, sender| {
            let budget = &Budget::new(reserve);
            budget.start_clock(time_left, is_abandoned.clone());
            let mut machine = Machine::new(layout, vec![bucket], Moment { started, budget });
            machine.relays[reading.document].paused = Some(scan);
            (machine.lent_tables, machine.pace) = (tables, Some(threads.pace()));
            let mut pages = Pages {
                page: Vec::new(),
                full_at: FIRST_PAGE,
                sender,
                memory: budget.account(),
            };
            let sent = machine.run_share(work, memory, &mut pages);
            if let Err(error) = sent.and_then(|()| pages.turn()) {
                let _ = pages.sender.send(encode(&Record::Failed(error)));
            }
        };
        thread::scope(|scope| {
            let (sender, pages) = mpsc::sync_channel(threads.count());
            let spawned = scans.into_iter().try_for_each(|scan| {
                let (bucket, sender) = (self.buckets[reading.bucket].fork(), sender.clone());
                let builder = thread::Builder::new().name("scan".into());
                let builder = builder.stack_size(STACK_SIZE);
                (builder.spawn_scoped(scope, || help(bucket, scan, sender))).map(drop)
            });
            drop(sender);
            let flow = spawned
                .map_err(|error| {
                    Error::new(Code::Internal, format!("no thread for a scan: {error}"))
                })
                .and_then(|()| self.take_pages(reading.bucket, pages, set_aside, take));
            is_abandoned.store(true, Relaxed);
            flow
        })
    }

    fn take_pages(
        &mut self,
        bucket: usize,
        pages: Receiver<Vec<u8>>,
        set_aside: &mut SetAside,
        take: Take<'_, 'p>,
    ) -> Result<Flow> {
        loop {
            self.budget.check_clock()?;
            let page = pages.recv_timeout(PATIENCE);
            // The helpers may have seen any write so far.
            self.buckets[bucket].depend_on_everything();
            match page {
                Ok(page) => {
                    let mut memory = self.budget.account();
                    memory.charge(page.capacity())?;
                    if self.take_records(&page, set_aside, take)? == Flow::Stop {
                        return Ok(Flow::Stop);
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(Flow::Go),
            }
        }
    }
}
