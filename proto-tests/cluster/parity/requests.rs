//! Random requests on a few keys, in each dialect.

use std::collections::HashMap;

use bytes::BufMut;
use fastrand::Rng;

use crate::durability::client::store;
use crate::support::Packet;

const LOCKABLE: &str = "k0";

/// The last CAS that a server showed for each key.
pub type CasByKey = HashMap<String, u64>;

pub struct Requests<'a> {
    pub random: Rng,
    pub key_count: usize,
    pub cas: &'a CasByKey,
}

impl Requests<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn key(&mut self) -> String {
        format!("k{}", self.random.usize(..self.key_count))
    }

    fn value(&mut self) -> String {
        match self.random.u8(..100) {
            0 => "v".repeat(self.random.usize(100_000..400_000)),
            1..5 => String::new(),
            5..40 => format!(r#"{{"n":{},"list":[1]}}"#, self.random.u8(..)),
            _ => self.random.u16(..).to_string(),
        }
    }

    fn expiry(&mut self) -> u32 {
        self.pick(&[0, 0, 0, 1, 2, 4, 1000])
    }

    fn cas_of(&self, key: &str) -> u64 {
        self.cas.get(key).copied().unwrap_or(1)
    }

    /// Each flag has one chance in four.
    fn flags(&mut self, flags: &str) -> String {
        let chosen = flags.split(' ').filter(|_| self.random.u8(..4) == 0);
        chosen.map(|flag| format!(" {flag}")).collect()
    }

    pub fn text(&mut self) -> Vec<u8> {
        let (key, value, expiry) = (self.key(), self.value(), self.expiry());
        let (cas, len, quiet) = (self.cas_of(&key), value.len(), self.flags("noreply"));
        let keys = Vec::from_iter((0..self.random.u8(1..12)).map(|_| self.key())).join(" ");
        let line = match self.random.u16(..1000) {
            0 => format!("flush_all {}{quiet}", self.pick(&[0, 2])),
            1..3 => format!("bucket {}", self.pick(&["default", "other", "absent"])),
            3..6 => format!("keys k{}", self.random.u8(..3)),
            6..20 => self
                .pick(&["mn", "version", "bogus", "get", "incr k0 x", "mg k0 !"])
                .into(),
            20..120 => format!("{} {keys}", self.pick(&["get", "gets"])),
            120..150 => {
                // A single node stops at a locked key, and a cluster has touched the rest by then.
                let unlocked = keys.replace(LOCKABLE, "");
                format!("{} {expiry} {unlocked} {key}", self.pick(&["gat", "gats"]))
            }
            150..330 => {
                let verb = self.pick(&["set", "set", "add", "replace", "append", "prepend"]);
                format!(
                    "{verb} {key} {} {expiry} {len}{quiet}\r\n{value}",
                    self.random.u8(..)
                )
            }
            330..370 => format!("cas {key} 0 {expiry} {len} {cas}{quiet}\r\n{value}"),
            370..450 => format!("{} {key} 7{quiet}", self.pick(&["incr", "decr"])),
            450..480 => format!("touch {key} {expiry}{quiet}"),
            480..520 => format!("delete {key}{quiet}"),
            520..750 => format!("mg {key}{}", self.flags("v c f k q s t u Oo N3 R3 T4")),
            750..850 => {
                let mode = self.pick(&["S", "S", "E", "R", "A", "P"]);
                let flags =
                    self.flags(&format!("c k q s F5 I N5 T{expiry} C{cas} E{}", expiry + 5));
                format!("ms {key} {len} M{mode}{flags}\r\n{value}")
            }
            850..920 => format!("md {key}{}", self.flags(&format!("k q I I x T3 C{cas}"))),
            _ => format!(
                "ma {key}{}",
                self.flags(&format!("v c t q N0 J9 D3 MD T4 C{cas}"))
            ),
        };
        format!("{line}\r\n").into()
    }

    pub fn binary(&mut self) -> Packet {
        let (key, value, expiry) = (self.key(), self.value(), self.expiry());
        let (cas, quiet) = (self.cas_of(&key), self.pick(&["", "", "q"]));
        let some_cas = self.pick(&[0, 0, 0, cas]);
        let request = |name: &str| Packet::request(&format!("{name}{quiet}"), &*key);
        let mut packet = match self.random.u16(..1000) {
            0 => Packet::request("flush", ""),
            1..3 => Packet::request("select", self.pick(&["default", "other"])),
            3..20 => Packet::request(self.pick(&["noop", "noop", "hello"]), ""),
            20..250 => request(self.pick(&["get", "getk"])),
            250..290 => request("gat").extra(expiry),
            290..320 => Packet::request("touch", &*key).extra(expiry),
            320..450 => store(&format!("set{quiet}"), &key, 3, expiry, value).cas(some_cas),
            450..520 => store(
                &(self.pick(&["add", "replace"]).to_owned() + quiet),
                &key,
                4,
                expiry,
                value,
            ),
            520..560 => request(self.pick(&["append", "prepend"]))
                .value("1")
                .cas(some_cas),
            560..660 => {
                let packet = request(self.pick(&["incr", "decr"]))
                    .wide_extra(2)
                    .wide_extra(5);
                packet.extra(self.pick(&[expiry, u32::MAX]))
            }
            660..710 => request("delete").cas(some_cas),
            710..725 => Packet::request("lock", LOCKABLE).extra(2),
            725..770 => Packet::request("unlock", LOCKABLE).cas(self.cas_of(LOCKABLE)),
            770..800 => Packet::request("exists", &*key),
            800..880 => {
                Packet::request("0xd0", &*key).value(self.specs(&[0xc5, 0xc6, 0xd2], false))
            }
            _ => {
                let specs = self.specs(&[0xc7, 0xc8, 0xca, 0xcb, 0xcf], true);
                let mut packet = Packet::request("0xd1", &*key).value(specs).cas(some_cas);
                packet
                    .extras
                    .extend(self.pick(&[None, Some(1)]).filter(|_| some_cas == 0));
                packet
            }
        };
        packet.opaque = self.random.u32(..);
        packet
    }

    /// Of sub-documents.
    fn specs(&mut self, opcodes: &[u8], has_value: bool) -> Vec<u8> {
        let mut specs = Vec::new();
        for _ in 0..self.random.u8(1..3) {
            let path = self.pick(&["n", "list", "list[0]", "absent"]);
            specs.extend([self.pick(opcodes), 0]);
            specs.put_u16(path.len() as u16);
            specs.extend(has_value.then_some(1u32.to_be_bytes()).iter().flatten());
            specs.extend(path.bytes().chain(has_value.then_some(b'3')));
        }
        specs
    }
}
