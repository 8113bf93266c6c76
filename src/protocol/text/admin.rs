//! Running the text commands that are about the server or the whole bucket.

use super::Text;
use super::decode::Admin;
use super::listing::Listing;
use super::reply::{self, BAD_EXPTIME, BAD_FORMAT, Failure, UNKNOWN};
use super::words::{self, Words};
use crate::engine;
use crate::model::{Halt, Refusal, Ticket, Ttl};
use crate::protocol::service::Client;
use crate::protocol::{MEMCACHED_VERSION, Next, catalog, stats};

const NO_SUCH_BUCKET: &str = "CLIENT_ERROR no such bucket";

impl Text {
    pub(super) fn administer(
        &mut self,
        command: Admin,
        mut words: Words,
        client: &mut Client,
        out: &mut Vec<u8>,
    ) -> Result<Next, Ticket> {
        let noreply = matches!(command, Admin::FlushAll | Admin::Verbosity) && words.take_noreply();
        // No command takes more than three, so a fourth is enough to refuse.
        let words: Vec<_> = words.take(4).collect();
        if command == Admin::Quit && words.is_empty() {
            return Ok(Next::Close);
        }
        match answer(command, &words, client) {
            Ok(Answer::Lines(_)) if noreply => {}
            Ok(Answer::Lines(lines)) => lines.lines().for_each(|line| reply::line(line, out)),
            Ok(Answer::Listing(listing)) => {
                self.listing = Some(Box::new(listing));
                return Ok(Next::Again);
            }
            Err(failure) => failure.report(noreply, client, out)?,
        }
        Ok(Next::Read)
    }
}

enum Answer {
    Lines(String),
    Listing(Listing),
}

fn answer(command: Admin, words: &[&[u8]], client: &mut Client) -> Result<Answer, Failure> {
    let lines = match (command, words) {
        (Admin::MetaNoop, _) => "MN".to_owned(),
        (Admin::Version, _) => format!("VERSION {MEMCACHED_VERSION}"),
        (Admin::Help, _) => format!("{}END", include_str!("help.txt")),
        (Admin::Verbosity, [level]) => {
            words::unsigned::<u32>(level).ok_or(BAD_FORMAT)?;
            "OK".to_owned()
        }
        (Admin::Verbosity, []) => return Err(BAD_FORMAT.into()),
        (Admin::FlushAll, [] | [_]) => {
            let delay = words.first().map_or(Some(Ttl(0)), |word| words::ttl(word));
            client.handle.flush(delay.ok_or(BAD_EXPTIME)?)?;
            "OK".to_owned()
        }
        (Admin::Bucket, [name]) => {
            client.handle.select(name).map_err(|_| NO_SUCH_BUCKET)?;
            "OK".to_owned()
        }
        (Admin::Bucket, [b"create", name]) => {
            engine::Admin(&mut client.handle).create_bucket(&String::from_utf8_lossy(name))?;
            "OK".to_owned()
        }
        (Admin::Bucket, [b"drop", name]) => {
            match engine::Admin(&mut client.handle).drop_bucket(&String::from_utf8_lossy(name)) {
                Err(Halt::Refused(Refusal::NoSuchBucket)) => return Err(NO_SUCH_BUCKET.into()),
                outcome => outcome?,
            }
            "OK".to_owned()
        }
        (Admin::Bucket, []) => {
            let mark = |name: &str| {
                if name == client.handle.bucket_name() {
                    " selected"
                } else {
                    ""
                }
            };
            let names = client.service.engine.bucket_names().into_iter();
            names
                .map(|name| format!("BUCKET {name}{}\n", mark(&name)))
                .collect::<String>()
                + "END"
        }
        (Admin::Catalog, []) => {
            client.handle.check_bucket()?;
            let entries = catalog::of_selected_bucket(&mut client.handle).into_iter();
            let lines = entries.map(|entry| format!("CATALOG {entry}\n"));
            lines.collect::<String>() + "END"
        }
        (Admin::Keys, [] | [_] | [_, _]) => {
            let prefix = words.first().copied().unwrap_or_default();
            return Listing::keys(prefix, words.get(1).copied()).map(Answer::Listing);
        }
        (Admin::LruCrawler, [b"metadump", classes]) => {
            let is_ours = |class: &[u8]| matches!(class, b"all" | b"hash" | b"1");
            if classes.split(|&byte| byte == b',').any(is_ours) {
                return Ok(Answer::Listing(Listing::metadump()));
            }
            "END".to_owned()
        }
        (Admin::Stats, [b"cachedump", class, limit]) => {
            let class = words::unsigned(class).ok_or(BAD_FORMAT)?;
            let limit = words::unsigned(limit).ok_or(BAD_FORMAT)?;
            match class {
                1u32 => return Ok(Answer::Listing(Listing::cachedump(limit))),
                64.. => return Err("CLIENT_ERROR Illegal slab id".into()),
                _ => "END".to_owned(),
            }
        }
        (Admin::Stats, [b"cachedump", ..]) => return Err("CLIENT_ERROR bad command line".into()),
        (Admin::Stats, [] | [_]) => {
            let group = words.first().copied().unwrap_or_default();
            let report = stats::report(&client.service, group).ok_or(UNKNOWN)?;
            let lines = report.0.iter();
            let lines = lines.map(|(name, value)| format!("STAT {name} {value}\n"));
            lines.collect::<String>() + if group == b"reset" { "RESET" } else { "END" }
        }
        _ => return Err(UNKNOWN.into()),
    };
    Ok(Answer::Lines(lines))
}
