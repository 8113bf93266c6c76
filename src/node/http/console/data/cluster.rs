//! The cluster as this node sees it.

use axum::http::StatusCode;

use super::reading::Reading;
use crate::cluster::Status;
use crate::node::http::console::problem::Problem;
use crate::node::http::console::visit::Visit;

impl Reading for Status {
    const PARAMETERS: &[&str] = &[];

    fn read(visit: &Visit) -> Result<Status, Problem> {
        match &visit.service.database.cluster {
            Some(member) => Ok(member.status()),
            None => Err(Problem::new(
                StatusCode::NOT_FOUND,
                "this server is not a node of a cluster",
            )),
        }
    }
}
