//! Buckets and indexes in a dump.

use super::*;
use crate::support::Memcached;

const INDEXES: &str = r#"
    CREATE PRIMARY INDEX ON shop;
    CREATE INDEX latest ON shop (type, shop.at DESC);
    CREATE INDEX `by tag` ON shop (DISTINCT ARRAY t FOR t IN tags END);
    CREATE INDEX logins ON shop (LOWER(host))
        WHERE type = "login""#;

/// Has the buckets `default`, `empty` and `shop`, with four indexes and one document in `shop`.
fn shop() -> Tallyd {
    let server = Tallyd::start(&["--bucket", "shop", "--bucket", "empty"]);
    let document = r#"{"type":"login","at":5,"host":"A","tags":["x","y"]}"#;
    let insert = format!("INSERT INTO shop VALUES ('k', {document})");
    query(&server, &format!("{INDEXES}; {insert}"));
    server
}

fn query(server: &Tallyd, statements: &str) -> String {
    run(server, "query --json", statements)
        .expect(0, &[])
        .into()
}

fn indexes(server: &Tallyd) -> String {
    let fields = "keyspace_id, name, index_key, `condition`, is_primary, state, entries";
    let statement = format!("SELECT {fields} FROM system:indexes ORDER BY keyspace_id, name");
    query(server, &statement)
}

fn dump_of_shop(server: &Tallyd) -> String {
    let ran = run(server, "dump --bucket shop", "");
    ran.expect(0, &["indexes: 4 dumped"]).into()
}

#[test]
fn every_bucket_and_index_comes_back() {
    let source = shop();
    let (text, expected) = (dump(source.address), indexes(&source));
    assert_eq!(expected.lines().count(), 4);
    let (piped, from_file) = (Tallyd::start(&[]), Tallyd::start(&[]));
    run(&piped, "restore", &text).expect(0, &["1 restored", "indexes: 4 created"]);
    restore_file(&from_file, "restore", &text).expect(0, &["indexes: 4 created"]);
    for target in [piped, from_file] {
        assert_eq!(indexes(&target), expected);
        assert_eq!(
            run(&target, "bucket list", "").out,
            "default\nempty\nshop\n"
        );
    }
}

#[test]
fn indexes_follow_their_bucket_to_another_name() {
    let server = shop();
    let text = dump_of_shop(&server);
    // The second name is also that of an indexed field.
    for copy in ["copy", "type"] {
        run(&server, &format!("restore --bucket {copy}"), &text).expect(0, &["4 created"]);
        let select = format!(
            "SELECT RAW d.at FROM {copy} d WHERE d.type = 'chat' ORDER BY d.at DESC LIMIT 1"
        );
        let plan = query(&server, &format!("EXPLAIN {select}"));
        assert!(
            plan.contains("latest") && plan.contains(r#""stops_at_limit":true"#),
            "{plan}"
        );
        let again = format!("restore --merge --bucket {copy}");
        run(&server, &again, &text).expect(0, &["indexes: 4 already there"]);
    }
}

#[test]
fn choosing_a_bucket_leaves_out_the_indexes_of_others() {
    let target = Tallyd::start(&[]);
    run(&target, "restore --bucket empty", dump(shop().address)).expect(0, &[]);
    assert_eq!(indexes(&target), "");
}

#[test]
fn an_index_that_the_server_has_is_kept_and_named_if_it_differs() {
    let server = shop();
    let text = dump_of_shop(&server);
    let changes =
        "DROP INDEX logins ON shop; DROP INDEX latest ON shop; CREATE INDEX latest ON shop (mine)";
    query(&server, changes);
    let notes = [
        "cannot create the index latest on shop: the server has a different index",
        "indexes: 1 created, 2 already there, 1 not created",
    ];
    run(&server, "restore --merge", text).expect(1, &notes);
    assert!(indexes(&server).contains("mine"));
}

#[test]
fn without_an_http_port_items_load_and_indexes_are_named() {
    let text = dump_of_shop(&shop());
    let target = Tallyd::start(&["--cache"]);
    let statement = "CREATE INDEX latest ON shop (type, shop.at DESC)";
    let notes = ["1 restored", "--http-port", statement, "4 not created"];
    run(&target, "restore", &text).expect(1, &notes);
}

#[test]
fn behind_a_port_mapping_a_dump_is_whole_and_a_restore_is_told_the_port() {
    let mapped = Tallyd::start(&["--advertise-port", "1"]);
    run(&mapped, "restore", dump_of_shop(&shop())).expect(1, &["--query-server"]);
    let again = format!("restore --merge --query-server {}", mapped.http_address());
    run(&mapped, &again, dump_of_shop(&shop())).expect(0, &["4 created"]);
    dump_of_shop(&mapped);
}

#[test]
#[ignore = "needs memcached 1.6.18"]
fn memcached_takes_the_items_and_the_indexes_are_named() {
    let (memcached, text) = (Memcached::start(&[]), dump_of_shop(&shop()));
    run_at(memcached.address, "restore --bucket default", &[], text)
        .expect(1, &["1 restored", "it is not tallyd", "4 not created"]);
}

#[test]
fn what_this_release_does_not_know_is_refused_by_name() {
    const BUCKET: &str = r#"{"catalog":"bucket","name":"b"}"#;
    let server = Tallyd::start(&[]);
    let with = |line: &str| {
        let header = r#"{"format":"tallyd-dump","version":2,"catalog_lines":2}"#;
        [header, BUCKET, line, r#"{"end":{"items":0}}"#].join("\n")
    };
    let index = |bucket, definition| {
        with(&format!(
            r#"{{"catalog":"index","bucket":"{bucket}","definition":"{definition}"}}"#
        ))
    };
    let whole = with(r#"{"catalog":"bucket","name":"c"}"#);
    for (text, cause) in [
        (
            with(r#"{"catalog":"trigger","name":"v"}"#),
            "line 3: unknown variant `trigger`",
        ),
        (
            with(r#"{"catalog":"bucket","name":"c","colour":1}"#),
            "line 3: unknown field `colour`",
        ),
        (with(r#"{"user":"ada"}"#), "line 3: unknown field `user`"),
        (
            with(r#"{"key":"k","value":"","labels":{}}"#),
            "line 3: unknown field `labels`",
        ),
        (
            whole.replace(":2}", r#":2,"nodes":3}"#),
            "line 1: unknown field `nodes`",
        ),
        (
            whole.replace(":0}", r#":0,"rows":3}"#),
            "line 4: unknown field `rows`",
        ),
        (with(""), "counts 2 catalog lines, but it holds 1"),
        (
            with(r#"{"catalog":"bucket","name":"a b"}"#),
            "a bucket's name",
        ),
        (index("c", "CREATE INDEX i ON c (x)"), "\"c\" is not listed"),
        (index("b", "DELETE FROM default"), "not a CREATE INDEX"),
        (
            index("b", &format!("CREATE INDEX i ON b {}", "(".repeat(200))),
            "nested",
        ),
    ] {
        restore_file(&server, "restore", text).expect(1, &[cause, "Nothing was loaded"]);
    }
    assert_eq!(run(&server, "bucket list", "").out, "default\n");
}

/// Release 0.1.0 wrote the file.
#[test]
fn format_1_still_restores() {
    let server = Tallyd::start(&[]);
    restore_file(&server, "restore", include_str!("format-1.jsonl")).expect(0, &["4 restored"]);
    assert_eq!(run(&server, "bucket list", "").out, "default\nempty\nweb\n");
    let mut telnet = Telnet::to(&server);
    assert_eq!(
        telnet.get("E::2015062216::1").unwrap(),
        r#"{"router":"edge-1"}"#
    );
    assert_eq!(telnet.get("E::2015062216::counter").unwrap(), "1");
    assert_eq!(telnet.ask("bucket web"), "OK");
    let listed = telnet.list("lru_crawler metadump all").join("\n");
    assert!(listed.contains("key=session exp=4000000000 "), "{listed}");

    let mut stream = server.connect();
    call(&mut stream, Packet::request("select", "web"));
    let session = call(&mut stream, Packet::request("get", "session"));
    assert_eq!(session.value, b"\x80\x04\x95\0");
    assert_eq!(session.extras, 1u32.to_be_bytes());
    assert_eq!(
        call(&mut stream, Packet::request("get", vec![0xff, 0])).value,
        b"v"
    );
}
