//! Any dump is refused in printable words, or holds items that are the same once they are dumped
//! again. It reads alike however it arrives, and is refused without its last line.

use std::io::{BufRead, BufReader};

use tallyd::backup::format::{Error, Reader, Writer};
use tallyd::backup::{Entry, Item};
use tallyd::protocol::catalog::CatalogEntry;

use super::shared::{NOW, each_of};

fn items(source: impl BufRead) -> Result<Vec<Item>, Error> {
    let (mut reader, mut items) = (Reader::start(source)?, Vec::new());
    while let Some((_, entry)) = reader.next_entry()? {
        if let Entry::Item(item) = entry {
            items.push(item);
        }
    }
    Ok(items)
}

pub fn check(input: &[u8]) -> bool {
    let read = items(input).map_err(|error| error.to_string());
    assert_eq!(
        items(BufReader::with_capacity(3, input)).map_err(|it| it.to_string()),
        read
    );
    let found = match read {
        Ok(found) => found,
        Err(cause) => {
            assert!(!cause.contains(char::is_control), "{cause:?}");
            return false;
        }
    };
    let last_line = input.trim_ascii().iter().rposition(|&byte| byte == b'\n');
    assert!(items(&input.trim_ascii()[..last_line.unwrap()]).is_err());
    let (mut again, catalog) = (Vec::new(), [CatalogEntry::plain_bucket("b".into())]);
    let mut writer = Writer::start(&mut again, NOW, &catalog).unwrap();
    found
        .iter()
        .for_each(|item| writer.write("b", item).unwrap());
    writer.finish().unwrap();
    assert_eq!(items(&again[..]).unwrap(), found);
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    each_of(&[
        include_str!("../../backup/format-1.jsonl"),
        r#"{"format":"tallyd-dump","version":2,"catalog_lines":1}
{"catalog":"bucket","name":"default"}
{"key":"k","value":"é\n","flags":7,"expires":1735689700}
{"key_base64":"AP8=","value":"","xattrs":"{\"_a\":[1]}","deleted":true}
{"end":{"items":2}}"#,
        r#"{"format":"tallyd-dump","version":2,"created":"2025-01-01T00:00:00Z","catalog_lines":5}
{"catalog":"bucket","name":"b","quota":9,"retention":3600,"max_ttl":5,"flushing_off":true}
{"catalog":"scope","path":"b:s"}
{"catalog":"collection","path":"b:s:c","max_ttl":-1}
{"catalog":"index","bucket":"b","definition":"CREATE INDEX i ON b(n DESC) WHERE n > 0"}
{"catalog":"view","bucket":"b","definition":"CREATE MATERIALIZED VIEW v AS SELECT COUNT(*) n FROM b"}
{"bucket":"b:s:c","key":"k","value_base64":"gA=="}
{"bucket":"b","kept":{"view":"v","time":1,"horizon":0,"rows_base64":"AQABAAIA"}}
{"end":{"items":2}}"#,
    ])
}
