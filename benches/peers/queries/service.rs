//! A client of tallyd's `/query/service`, on one kept-alive connection.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::Value;
use ureq::Agent;

use super::Answer;
use crate::server::Server;

pub struct Service {
    agent: Agent,
    url: String,
}

impl Service {
    pub fn of(server: &Server) -> Self {
        let config = Agent::config_builder().proxy(None);
        Self {
            agent: config.http_status_as_error(false).build().into(),
            url: format!("http://{}/query/service", server.http_address),
        }
    }

    /// The time runs until the last byte of the reply has arrived.
    pub fn ask(&self, statement: &str) -> Result<Answer> {
        let started = Instant::now();
        let request = self.agent.post(&self.url);
        let mut response = request.send_form([("statement", statement)])?;
        let body = response.body_mut().read_to_string()?;
        let elapsed = started.elapsed();

        let status = response.status();
        ensure!(status.is_success(), "`{statement}` gave {status}: {body}");
        let mut envelope: Value = serde_json::from_str(&body)?;
        let succeeded = envelope["status"] == "success";
        ensure!(succeeded, "`{statement}` gave {}", envelope["errors"]);
        Ok(Answer {
            rows: envelope["results"].take(),
            elapsed,
        })
    }
}
