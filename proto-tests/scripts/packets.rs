//! Binary packets as scripts write them: `bin set k v flags=5` and `set ok cas=*`.

use std::error::Error;

use goldenscript::Command;

use super::notation::{CasNames, Placeholders, show_bytes};
use crate::support::Packet;

pub fn request(command: &Command, placeholders: &Placeholders) -> Result<Packet, Box<dyn Error>> {
    let mut args = command.consume_args();
    let name = args.next_pos().ok_or("no opcode")?;
    let key = placeholders.expand(args.next_pos().unwrap_or(""))?;
    let value = placeholders.expand(args.next_pos().unwrap_or(""))?;
    let extras = args.take_key("extras").map(|raw| placeholders.expand(raw));
    let frames = args.take_key("frames").map(|raw| placeholders.expand(raw));
    let mut number = |name| -> Result<Option<u64>, Box<dyn Error>> {
        let Some(text) = args.take_key(name) else {
            return Ok(None);
        };
        Ok(Some(str::from_utf8(&placeholders.expand(text)?)?.parse()?))
    };

    let mut packet = Packet::request(name, key).value(value);
    packet.cas = number("cas")?.unwrap_or(0);
    packet.opaque = number("opaque")?.unwrap_or(0).try_into()?;
    packet.datatype = number("datatype")?.unwrap_or(0).try_into()?;
    let expiry = number("expiry")?.map(u32::try_from).transpose()?;
    packet = match (name.trim_end_matches('q'), expiry) {
        ("set" | "add" | "replace", _) => packet
            .extra(number("flags")?.unwrap_or(0).try_into()?)
            .extra(expiry.unwrap_or(0)),
        ("incr" | "decr", _) => packet
            .wide_extra(number("delta")?.unwrap_or(1))
            .wide_extra(number("initial")?.unwrap_or(0))
            .extra(expiry.unwrap_or(0)),
        (_, Some(expiry)) => packet.extra(expiry),
        (_, None) => packet,
    };
    if let Some(extras) = extras {
        packet.extras = extras?;
    }
    packet.frames = frames.transpose()?.unwrap_or_default();
    args.reject_next()?;
    Ok(packet)
}

/// One line for each packet. Without `names`, any CAS but 0 is shown as `*`.
pub fn show_replies(mut bytes: &[u8], mut names: Option<&mut CasNames>) -> Vec<String> {
    let mut lines = Vec::new();
    while !bytes.is_empty() {
        lines.push(match Packet::read_reply(&mut bytes) {
            Ok(packet) => show(&packet, names.as_deref_mut()),
            Err(_) => "(part of a packet)".into(),
        });
    }
    lines
}

fn show(packet: &Packet, names: Option<&mut CasNames>) -> String {
    let name = packet.name();
    let mut line = format!("{name} {}", status_name(packet.status));
    let mut field = |name: &str, value: String| line += &format!(" {name}={value}");
    match packet.extras[..] {
        [] => {}
        [a, b, c, d] => field("flags", u32::from_be_bytes([a, b, c, d]).to_string()),
        _ if packet.extras.len() == 16 => field("token", "*".into()),
        _ => field("extras", quoted(&packet.extras)),
    }
    if !packet.key.is_empty() {
        field("key", quoted(&packet.key));
    }
    if matches!(name.as_str(), "incr" | "decr") && packet.status == 0 {
        field("number", packet.number().to_string());
    } else if !packet.value.is_empty() {
        field("value", quoted(&packet.value));
    }
    if packet.datatype != 0 {
        field("datatype", packet.datatype.to_string());
    }
    if packet.opaque != 0 {
        field("opaque", packet.opaque.to_string());
    }
    if packet.cas != 0 {
        field("cas", names.map_or("*".into(), |n| n.name(packet.cas)));
    }
    line
}

fn quoted(bytes: &[u8]) -> String {
    match show_bytes(bytes) {
        text if text.contains(' ') => format!("\"{text}\""),
        text => text,
    }
}

fn status_name(status: u16) -> String {
    let name = match status {
        0x00 => "ok",
        0x01 => "not_found",
        0x02 => "exists",
        0x03 => "too_large",
        0x04 => "invalid",
        0x05 => "not_stored",
        0x06 => "not_a_number",
        0x09 => "locked",
        0x0e => "not_locked",
        0x24 => "no_access",
        0x81 => "unknown_command",
        0x82 => "out_of_memory",
        0x83 => "not_supported",
        other => return format!("{other:#04x}"),
    };
    name.into()
}
