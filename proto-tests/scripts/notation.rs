//! The `<...>` placeholders that keep bytes, long runs, dates and CAS values readable.

use std::error::Error;

/// A run of one byte this long is shown as `<x*40>`.
const LONG_RUN: usize = 32;

/// The CAS values seen so far. The first is `<cas1>`, so equal names mean equal values.
#[derive(Default)]
pub struct CasNames(Vec<u64>);

impl CasNames {
    pub fn name(&mut self, cas: u64) -> String {
        if cas == 0 {
            return "0".into();
        }
        let index = self.0.iter().position(|&seen| seen == cas);
        let index = index.unwrap_or_else(|| {
            self.0.push(cas);
            self.0.len() - 1
        });
        format!("<cas{}>", index + 1)
    }
}

/// What the placeholders in a request stand for.
pub struct Placeholders<'a> {
    pub cas: &'a CasNames,
    pub now: u32,
}

impl Placeholders<'_> {
    pub fn expand(&self, mut text: &str) -> Result<Vec<u8>, Box<dyn Error>> {
        let mut bytes = Vec::new();
        while let Some((before, rest)) = text.split_once('<') {
            let (placeholder, after) = rest.split_once('>').ok_or("a < is never closed")?;
            bytes.extend(before.bytes());
            bytes.extend(self.meaning(placeholder)?);
            text = after;
        }
        bytes.extend(text.bytes());
        Ok(bytes)
    }

    fn meaning(&self, placeholder: &str) -> Result<Vec<u8>, Box<dyn Error>> {
        if let Some((text, times)) = placeholder.split_once('*') {
            Ok(text.repeat(times.parse()?).into())
        } else if let Some(hex) = placeholder.strip_prefix("0x") {
            Ok(vec![u8::from_str_radix(hex, 16)?])
        } else if let Some(offset) = placeholder.strip_prefix("now") {
            let time = i64::from(self.now) + offset.parse::<i64>()?;
            Ok(time.to_string().into())
        } else if let Some(number) = placeholder.strip_prefix("cas") {
            let cas = self.cas.0.get(number.parse::<usize>()? - 1);
            Ok(cas.ok_or("no reply has held that CAS")?.to_string().into())
        } else {
            Err(format!("unknown placeholder <{placeholder}>").into())
        }
    }
}

pub fn show_bytes(bytes: &[u8]) -> String {
    let show_run = |run: &[u8]| match run[0] {
        byte @ b' '..=b'~' if run.len() >= LONG_RUN => format!("<{}*{}>", byte as char, run.len()),
        byte @ b' '..=b'~' => (byte as char).to_string().repeat(run.len()),
        byte => format!("<{byte:#04x}>").repeat(run.len()),
    };
    bytes.chunk_by(u8::eq).map(show_run).collect()
}

/// One line for each CRLF-terminated line of a text or meta reply.
pub fn show_text(reply: &[u8], cas: &mut CasNames) -> Vec<String> {
    let show_line = |line: &str| match line.strip_suffix("<0x0d><0x0a>") {
        None => format!("{line} (no CRLF)"),
        Some("") => "(empty line)".into(),
        Some(line) => match line.strip_suffix(' ') {
            Some(line) => format!("{line}<0x20>"),
            None => name_cas(line, cas),
        },
    };
    let reply = show_bytes(reply);
    reply.split_inclusive("<0x0a>").map(show_line).collect()
}

fn name_cas(line: &str, cas: &mut CasNames) -> String {
    let mut words: Vec<_> = line.split(' ').map(String::from).collect();
    let (prefix, skip) = match words[0].as_str() {
        "VALUE" => ("", 4),
        "VA" | "HD" | "NS" | "EX" | "NF" => ("c", 1),
        _ => return line.into(),
    };
    for word in words.iter_mut().skip(skip) {
        if let Some(Ok(value)) = word.strip_prefix(prefix).map(str::parse) {
            *word = format!("{prefix}{}", cas.name(value));
        }
    }
    words.join(" ")
}
