//! What clients asked and were told, and whether one order explains it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};

const LONGEST_SEARCH: Duration = Duration::from_secs(30);

/// No value is written twice, so a value stands for its CAS.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Get,
    Set(String),
    Add(String),
    Append(String),
    Swap {
        cas: u64,
        old: String,
        new: String,
    },
    Delete,
    /// From 1, if there is no counter.
    Increment,
    /// Of the whole bucket.
    Flush,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// It may take effect at any later time, or never.
    Unknown,
    /// The cluster turned it away, so it must never take effect.
    Refused,
    Done,
    /// The item was not as the command needs it.
    Unmet,
    Value(String),
}

#[derive(Clone, Debug)]
pub struct Record {
    pub bucket: &'static str,
    pub key: String,
    pub command: Command,
    pub reply: Reply,
    asked: i64,
    answered: i64,
}

#[derive(Clone, Default)]
pub struct History(Arc<Mutex<(i64, Vec<Record>)>>);

impl History {
    /// Returns the record's number.
    pub fn ask(&self, bucket: &'static str, key: &str, command: &Command) -> usize {
        let (moment, records) = &mut *self.0.lock();
        *moment += 1;
        records.push(Record {
            bucket,
            key: key.into(),
            command: command.clone(),
            reply: Reply::Unknown,
            asked: *moment,
            answered: i64::MAX,
        });
        records.len() - 1
    }

    /// A command that `follows` another on its connection and key must take effect after it.
    pub fn answer(&self, number: usize, reply: Reply, follows: Option<usize>) {
        let (moment, records) = &mut *self.0.lock();
        *moment += 2;
        if reply != Reply::Unknown {
            records[number].answered = *moment;
        }
        if let Some(earlier) = follows.filter(|&earlier| records[earlier].answered < i64::MAX) {
            records[number].asked = records[earlier].answered + 1;
        }
        records[number].reply = reply;
    }

    pub fn records(&self) -> Vec<Record> {
        self.0.lock().1.clone()
    }

    pub fn check(&self) {
        let mut records = self.records();
        records.retain(|it| it.reply != Reply::Refused);
        records.retain(|it| it.reply != Reply::Unknown || it.command != Command::Get);
        let (flushes, records): (Vec<_>, Vec<_>) =
            (records.iter()).partition(|it| it.command == Command::Flush);
        let mut by_key = BTreeMap::<_, Vec<&Record>>::new();
        for record in records {
            let of_key = by_key.entry((record.bucket, &record.key));
            of_key.or_default().push(record);
        }
        for ((bucket, key), mut records) in by_key {
            records.extend(flushes.iter().filter(|flush| flush.bucket == bucket));
            let operations = Vec::from_iter(records.iter().map(|record| Operation::<Item> {
                client_id: None,
                call_time: record.asked,
                return_time: record.answered,
                op: (record.command.clone(), record.reply.clone()),
                metadata: None,
            }));
            let verdict = check_operations_timeout(&operations, LONGEST_SEARCH);
            if verdict != CheckResult::Ok {
                for it in records {
                    println!(
                        "{}..{} {:?} {:?}",
                        it.asked, it.answered, it.command, it.reply
                    );
                }
                panic!("no order was found for {key} in {bucket}: {verdict:?}");
            }
        }
    }
}

#[derive(Clone)]
struct Item;

impl Model for Item {
    type State = Option<String>;
    type Op = (Command, Reply);
    type Metadata = ();

    fn init() -> Option<String> {
        None
    }

    fn step(item: &Option<String>, (command, reply): &Self::Op) -> (bool, Option<String>) {
        let (expected, next) = match (command, item) {
            (Command::Get, Some(value)) => (Reply::Value(value.clone()), item.clone()),
            (Command::Set(new), _) | (Command::Add(new), None) => (Reply::Done, Some(new.clone())),
            (Command::Append(more), Some(value)) => (Reply::Done, Some(format!("{value}{more}"))),
            (Command::Swap { old, new, .. }, Some(value)) if old == value => {
                (Reply::Done, Some(new.clone()))
            }
            (Command::Delete, Some(_)) | (Command::Flush, _) => (Reply::Done, None),
            (Command::Increment, _) => {
                let number = item.as_ref().map_or(0, |it| it.parse::<u64>().unwrap()) + 1;
                (Reply::Value(number.to_string()), Some(number.to_string()))
            }
            _ => (Reply::Unmet, item.clone()),
        };
        (*reply == Reply::Unknown || *reply == expected, next)
    }
}
