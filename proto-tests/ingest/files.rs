//! Compression, encodings, and files in the wrong format.

use super::*;

#[test]
fn compression_is_known_by_content_with_all_its_members() {
    let site = Site::start();
    let zstd = |text: String| zstd::encode_all(text.as_bytes(), 1).unwrap();
    site.append("a.log", [gzip(lines(0..2)), gzip(lines(2..4))].concat());
    site.run(&format!("{INGEST} @a.log"))
        .expect(0, &["4 stored"]);
    run(
        &site.server,
        INGEST,
        [zstd(lines(4..6)), zstd(lines(6..8))].concat(),
    )
    .expect(0, &[]);
    assert_eq!(site.stored(), lines(0..8));
    run(&site.server, INGEST, b"PK\x03\x04...").expect(1, &["save it as CSV"]);
}

#[test]
fn a_truncated_file_is_stored_up_to_the_cut_and_resumed_once_it_is_whole() {
    let (site, packed) = (Site::start(), gzip(lines(0..3000)));
    let (first, second) = packed.split_at(packed.len() / 2);
    site.append("a.gz", first);
    let command = format!("{INGEST} --resume @a.gz");
    site.run(&command)
        .expect(1, &["a.gz: the gzip data is truncated", "0 rejected"]);
    let stored = site.stored();
    assert!(stored.lines().count() > 1000 && lines(0..3000).starts_with(&stored));
    site.append("a.gz", second);
    site.run(&command).expect(0, &[]);
    assert_eq!(site.stored(), lines(0..3000));
}

#[test]
fn a_spreadsheet_is_chosen_by_its_name_in_any_encoding() {
    let site = Site::start();
    let utf16 = "\u{feff}type\tt\tn\r\nE\t22.06.2015 18:00\té\r\n".encode_utf16();
    site.append(
        "a.TSV.gz",
        gzip(utf16.flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
    );
    site.append("b.csv", b"type;t;n\r\nE;22.06.2015 18:00;\xe9\r\n");
    let command = format!("{INGEST} --timezone +02:00 --time-format %d.%m.%Y%t%R @a.TSV.gz @b.csv");
    site.run(&format!("{command} --encoding windows-1252"))
        .expect(0, &[]);
    assert_eq!(
        site.stored(),
        "{\"type\":\"E\",\"t\":\"22.06.2015 18:00\",\"n\":\"é\"}\n".repeat(2)
    );
    site.run(&command).expect(1, &["b.csv:2:1", "--encoding"]);
}

#[test]
fn a_file_in_the_wrong_format_gets_one_message_and_can_be_resumed_in_the_right_one() {
    let site = Site::start();
    let line = "::1 - - [22/Jun/2015:16:00:00 +0000] \"GET / HTTP/1.1\" 200 5\n";
    site.append("access.log", line.repeat(500));
    for format in ["json", "csv", "syslog"] {
        let ran = site.run(&format!("ingest --resume @access.log --format {format}"));
        ran.expect(1, &["give --format access", "0 stored"]);
        assert_eq!(ran.err.lines().count(), 2, "{}", ran.err);
    }
    site.run("ingest --resume @access.log --format access")
        .expect(0, &["500 stored"]);
}

#[test]
fn a_long_banner_does_not_keep_the_records_after_it_out() {
    let site = Site::start();
    let ran = run(
        &site.server,
        INGEST,
        "starting\n".repeat(500) + &lines([1]) + "oops\n",
    );
    ran.expect(
        1,
        &[
            "499 more records before line 501",
            "stdin:502:1",
            "1 stored, 501 rejected",
        ],
    );
}

#[test]
fn a_panic_is_kept_on_request() {
    let site = Site::start();
    let input = format!("{}{}panic: no\n", "\0".repeat(4096), lines([1]));
    run(&site.server, &format!("{INGEST} --keep-unparsed"), input)
        .expect(0, &["kept: 1", "2 stored"]);
    let kept = run(&site.server, "last unparsed --hour 2015062216", "").out;
    assert!(kept.contains(r#""message":"panic: no""#), "{kept}");
}
