//! What a group remembers of the events that another has delivered, so that each applies once.

use serde::{Deserialize, Serialize};

use crate::cluster::catalog::GroupId;
use crate::cluster::command::Serial;
use crate::model::Stamp;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Inbox {
    pub from: GroupId,
    settled: Serial,
    /// Of the deliveries that are not known to be settled, in order.
    fates: Vec<(Serial, Fate)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Fate {
    Stored(Stamp),
    KeyTaken,
    /// It comes from a leader that has been replaced, and was settled by a later one.
    Late,
}

impl Inbox {
    pub fn settle(&mut self, below: Serial) {
        if below > self.settled {
            self.settled = below;
            self.fates.drain(..self.place_of(below));
        }
    }

    /// `None` for a first delivery.
    pub fn fate(&self, serial: Serial) -> Option<Fate> {
        match self.fates.get(self.place_of(serial)) {
            _ if serial < self.settled => Some(Fate::Late),
            Some(&(found, fate)) if found == serial => Some(fate),
            _ => None,
        }
    }

    pub fn add(&mut self, serial: Serial, fate: Fate) {
        self.fates.insert(self.place_of(serial), (serial, fate));
    }

    fn place_of(&self, serial: Serial) -> usize {
        self.fates.partition_point(|&(other, _)| other < serial)
    }
}
