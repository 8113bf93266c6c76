//! A request's way from its first byte to its report, and the limit on how many are stored at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::order::Order;
use super::report::Report;
use super::{body, storing};
use crate::node::http::events::problem::Problem;
use crate::node::http::login::Login;
use crate::query::Budget;

/// Most of them wait for the disk or the cluster, and share a sync.
const MAX_STORING: usize = 32;
const MAX_WAIT: Duration = Duration::from_secs(5);

pub struct Intake {
    turns: Arc<Semaphore>,
    pub succeeded: AtomicU64,
    pub failed: AtomicU64,
    /// Told to try again.
    pub put_off: AtomicU64,
    pub rejected_records: AtomicU64,
}

impl Default for Intake {
    fn default() -> Intake {
        Intake {
            turns: Arc::new(Semaphore::new(MAX_STORING)),
            succeeded: 0.into(),
            failed: 0.into(),
            put_off: 0.into(),
            rejected_records: 0.into(),
        }
    }
}

impl Intake {
    pub fn count(&self, status: StatusCode) {
        let counter = match status {
            StatusCode::OK => &self.succeeded,
            StatusCode::SERVICE_UNAVAILABLE => &self.put_off,
            _ => &self.failed,
        };
        counter.fetch_add(1, Relaxed);
    }
}

/// Returns once the events are safe. The body is read even if the order is wrong, as a sender that
/// is cut off while it is sending would not see why.
pub async fn take(
    intake: &Intake,
    mut login: Login,
    request: Request,
    order: Result<Order, Problem>,
) -> Result<Report, Problem> {
    let (head, body) = request.into_parts();
    let mut budget = Budget::new(login.database.engine.reserve());
    let sent = body::receive(&head.headers, body, &mut budget).await;
    let (order, sent) = (order?, sent?);
    login.review();
    login.require_in(&order.bucket)?;
    let turn = timeout(MAX_WAIT, intake.turns.clone().acquire_owned()).await;
    let turn = turn.map_err(|_| {
        Problem::unavailable(format!(
            "{MAX_STORING} requests are being stored; try again later"
        ))
    })?;
    let store = move || {
        let _turn = turn;
        let body = body::unpack(&head.headers, sent, &budget)?;
        storing::store(&login.database, &order, &head.headers, body, &budget)
    };
    let report = (spawn_blocking(store).await).map_err(|_| Problem::stopping())??;
    intake.rejected_records.fetch_add(report.rejected, Relaxed);
    Ok(report)
}
