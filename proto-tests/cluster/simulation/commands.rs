//! Sending a history's commands in either dialect, a window at a time.

use super::connection::Connection;
use super::history::{Command, Reply};
use crate::support::Packet;

/// With the item's CAS, if a read has told it.
type Answer = (Reply, u64);

impl Connection {
    /// A command that the connection closed on has an unknown outcome.
    pub async fn run_text(&mut self, window: &[(String, Command)]) -> Vec<Answer> {
        let input = String::from_iter(window.iter().map(|(key, command)| line(key, command)));
        let output = String::from_utf8(self.send(input.as_bytes()).await).unwrap();
        let mut lines = output.lines();
        let mut next = || {
            let Some(line) = lines.next() else {
                assert!(self.is_closed, "{input:?} got only {output:?}");
                return (Reply::Unknown, 0);
            };
            let reply = match line.split(' ').next().unwrap() {
                "VA" => Reply::Value(lines.next().unwrap().into()),
                "STORED" | "DELETED" => Reply::Done,
                "EN" | "NOT_STORED" | "NOT_FOUND" | "EXISTS" => Reply::Unmet,
                "SERVER_ERROR" if line.contains("unknown") => Reply::Unknown,
                "SERVER_ERROR" => Reply::Refused,
                _ => panic!("{input:?} got {output:?}"),
            };
            let cas = line.rsplit_once(" c").and_then(|(_, cas)| cas.parse().ok());
            (reply, cas.unwrap_or(0))
        };
        window.iter().map(|_| next()).collect()
    }

    /// Any later reply vouches for a quiet write.
    pub async fn run_binary(
        &mut self,
        window: &[(String, Command)],
        is_quiet: bool,
    ) -> Vec<Answer> {
        let mut requests = Vec::from_iter(window.iter().map(|it| packet(&it.0, &it.1, is_quiet)));
        requests.push(Packet::request("noop", ""));
        (requests.iter_mut().zip(0..)).for_each(|(request, number)| request.opaque = number);
        let replies = self.send_packets(&requests).await;
        let answer = |((_, command), number): (&(String, Command), u32)| {
            let Some(reply) = replies.iter().find(|reply| reply.opaque >= number) else {
                assert!(self.is_closed, "{requests:?} got only {replies:?}");
                return (Reply::Unknown, 0);
            };
            let told = match (reply.status, command) {
                _ if reply.opaque > number => Reply::Done,
                (0, Command::Get) => Reply::Value(String::from_utf8(reply.value.clone()).unwrap()),
                (0, Command::Increment) => Reply::Value(reply.number().to_string()),
                (0, _) => Reply::Done,
                (0x01 | 0x02 | 0x05, _) => Reply::Unmet,
                (0xa3, _) => Reply::Unknown,
                (0x82 | 0x84 | 0x86, _) => Reply::Refused,
                _ => panic!("{command:?} got {reply:?}"),
            };
            (told, reply.cas)
        };
        window.iter().zip(0..).map(answer).collect()
    }
}

fn line(key: &str, command: &Command) -> String {
    let store = |name, value: &str, cas: &str| {
        format!("{name} {key} 0 0 {}{cas}\r\n{value}\r\n", value.len())
    };
    match command {
        Command::Get => format!("mg {key} v c\r\n"),
        Command::Set(value) => store("set", value, ""),
        Command::Add(value) => store("add", value, ""),
        Command::Append(value) => store("append", value, ""),
        Command::Swap { cas, new, .. } => store("cas", new, &format!(" {cas}")),
        Command::Delete => format!("delete {key}\r\n"),
        Command::Increment => format!("ma {key} N0 J1 v\r\n"),
        Command::Flush => unreachable!("it is a change to the catalog"),
    }
}

fn packet(key: &str, command: &Command, is_quiet: bool) -> Packet {
    let write = |name| Packet::request(&format!("{name}{}", if is_quiet { "q" } else { "" }), key);
    let store = |name, value: &str| write(name).extra(0).extra(0).value(value);
    match command {
        Command::Get => Packet::request("get", key),
        Command::Set(value) => store("set", value),
        Command::Add(value) => store("add", value),
        Command::Append(value) => write("append").value(&**value),
        Command::Swap { cas, new, .. } => store("set", new).cas(*cas),
        Command::Delete => write("delete"),
        Command::Increment => (Packet::request("incr", key).wide_extra(1))
            .wide_extra(1)
            .extra(0),
        Command::Flush => unreachable!("it is a change to the catalog"),
    }
}
