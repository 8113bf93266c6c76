//! Couchbase's REST API for buckets and nodes, and what its SDKs read while they connect.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::{Packet, Response, Tallyd, Telnet, connect, tallyd};

const BUCKETS: &str = "/pools/default/buckets";

fn get(server: &Tallyd, path: &str) -> Value {
    let response = Response::get(server, path, &[]);
    assert_eq!(response.status, 200, "{response:?}");
    serde_json::from_str(&response.body).unwrap()
}

fn post(server: &Tallyd, path: &str, form: &str) -> Response {
    Response::post(server, &format!("{BUCKETS}{path}"), &[], form.as_bytes())
}

/// Creates and drops a bucket with each setting. A refusal names its field and creates nothing.
fn check_settings(server: &Tallyd, accepted: &[&str], refused: &[&str]) {
    let remove = || {
        let line = format!("DELETE {BUCKETS}/b");
        Response::over(connect(server.http_address()), &line, &[], b"").status
    };
    for setting in accepted {
        let response = post(server, "", &format!("&name=b&{setting}"));
        assert_eq!((response.status, remove()), (202, 200), "{setting}");
    }
    for setting in refused {
        let field = setting.split('=').next().unwrap();
        for path in ["", "/default"] {
            let response = post(server, path, &format!("name=b&{setting}"));
            let body: Value = serde_json::from_str(&response.body).expect(setting);
            assert_eq!(response.status, 400, "{setting}");
            assert!(body["errors"][field].is_string(), "{setting}: {body}");
        }
        assert_eq!(remove(), 404);
    }
    // Applications read the settings, change one and send them all back.
    let shown = get(server, &format!("{BUCKETS}/default"));
    let fields = shown.as_object().unwrap().iter();
    let form = fields.map(|(field, value)| format!("&{field}={value}").replace('"', ""));
    assert_eq!(
        post(server, "/default", &String::from_iter(form)).status,
        200
    );
}

#[test]
fn a_setting_is_refused_only_if_the_server_would_promise_less() {
    let store = Tallyd::start(&[]);
    let harmless = [
        "ramQuotaMB=100000&storageBackend=magma&unheardOf=1",
        "bucketType=couchbase&evictionPolicy=valueOnly&replicaNumber=0",
        "bucketType=ephemeral&evictionPolicy=noEviction",
        "durabilityMinLevel=persistToMajority&historyRetentionBytes=0",
    ];
    let refused = [
        "replicaNumber=1",
        "replicaNumber=-1",
        "historyRetentionSeconds=60",
        "conflictResolutionType=custom",
        "encryptionAtRestKeyId=0",
        "bucketType=other",
        "ramQuotaMB=much",
        "maxTTL=-1",
        "flushEnabled=yes",
    ];
    check_settings(&store, &harmless, &refused);

    let hasty = Tallyd::start(&["--fsync", "everysec"]);
    let levels = ["durabilityMinLevel=none", "durabilityMinLevel=majority"];
    check_settings(&hasty, &levels[..1], &levels[1..]);

    let cache = Tallyd::start(&["--cache", "--http-address", "127.0.0.1:0"]);
    let refused = [
        "bucketType=couchbase",
        "evictionPolicy=noEviction",
        levels[1],
    ];
    let evicting = "bucketType=ephemeral&evictionPolicy=nruEviction";
    check_settings(&cache, &[evicting], &refused);
}

#[test]
fn a_single_node_describes_itself_and_its_buckets() {
    let server = Tallyd::start(&["--bucket", "logs"]);
    let (data, http) = (server.address.port(), server.http_address().port());
    let pool = get(&server, "/pools/default");
    assert_eq!(pool["nodes"][0]["hostname"], format!("localhost:{http}"));
    assert_eq!(pool["bucketNames"][1]["bucketName"], "logs");
    let listed = get(&server, &format!("{BUCKETS}/"));
    assert_eq!(listed[1], get(&server, &format!("{BUCKETS}/logs")));
    assert_eq!(listed[1]["nodes"], pool["nodes"]);

    let taken = post(&server, "", "name=logs");
    assert_eq!(taken.status, 400);
    assert!(taken.body.contains("Bucket with given name already exists"));
    for form in ["", "name=", "name=a:b:c", "name=%ff"] {
        assert_eq!(post(&server, "", form).status, 400, "{form}");
    }
    assert_eq!(post(&server, "", &"x".repeat(33 << 10)).status, 413);
    for path in ["/absent", "/absent/controller/doFlush"] {
        assert_eq!(post(&server, path, "").status, 404);
    }

    // Go's SDK and Java's count `nodes`, need a `mgmt` port, and look for `durableWrite`.
    let map = get(&server, "/pools/default/b/logs");
    assert_eq!(map["nodes"].as_array().unwrap().len(), 1);
    let services = json!({ "kv": data, "mgmt": http, "n1ql": http });
    // With no name, they go on using the one that they reached it by.
    let node = json!({ "services": services, "thisNode": true });
    assert_eq!(map["nodesExt"], json!([node]));
    let capabilities = map["bucketCapabilities"].as_array().unwrap();
    assert!(capabilities.contains(&"durableWrite".into()));
    assert_eq!(map["uuid"], listed[1]["uuid"]);
    let without_bucket = get(&server, "/pools/default/nodeServices");
    assert_eq!(without_bucket["nodesExt"], map["nodesExt"]);
    assert_eq!(without_bucket.get("name"), None);
}

#[test]
fn the_error_map_needs_no_login_and_retries_only_what_changed_nothing() {
    let login = [("TALLYD_USER", "app"), ("TALLYD_PASSWORD", "secret")];
    let server = Tallyd::start_with(&[], &login);
    let mut stream = server.connect();
    let mut ask = |version: u16| {
        let request = Packet::request("0xfe", "").value(version.to_be_bytes());
        stream.write_all(&request.encode()).unwrap();
        Packet::read_reply(&mut stream).unwrap()
    };
    assert_eq!(ask(0).status, 0x04);
    for (asked, given) in [(1, 1), (2, 2), (9, 2)] {
        let map: Value = serde_json::from_slice(&ask(asked).value).unwrap();
        assert_eq!(map["version"], given);
        assert_eq!(map["errors"]["1"]["name"], "KEY_ENOENT");
        assert_eq!(map["errors"]["a3"]["attrs"], json!(["item-only"]));
        let is_retried = |entry: &Value| {
            let attributes = entry["attrs"].to_string();
            (["retry", "temp", "locked"].iter()).any(|word| attributes.contains(word))
        };
        let errors = map["errors"].as_object().unwrap().iter();
        let retried = errors.filter(|(_, entry)| is_retried(entry));
        assert_eq!(Vec::from_iter(retried.map(|it| it.0)), ["86", "9"]);
    }
}

#[test]
fn a_bucket_that_refuses_flushes_and_its_deferred_index_outlive_a_restart_and_a_dump() {
    let run = |server: &Tallyd, words: &[&str]| {
        let mut command = tallyd();
        let address = server.address.to_string();
        let output = command
            .args(words)
            .args(["--server", &address])
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let check = |server: &Tallyd, state: &str| {
        let mut telnet = Telnet::to(server);
        assert_eq!(telnet.ask("bucket kept"), "OK");
        for flush in ["flush_all", "flush_all 1", "bucket flush kept"] {
            assert!(
                telnet
                    .ask(flush)
                    .starts_with("CLIENT_ERROR flushing is off")
            );
        }
        assert_eq!(telnet.get("k").as_deref(), Some("1"));
        let states = run(server, &["query", "SELECT RAW state FROM system:indexes"]);
        assert!(states.contains(state), "{states}");
    };
    let folder = tempfile::tempdir().unwrap();
    let server = Tallyd::start_in(folder.path(), &[]);
    assert_eq!(post(&server, "", "name=kept").status, 202);
    run(&server, &["query", "INSERT INTO kept VALUES ('k', 1)"]);
    run(
        &server,
        &[
            "query",
            "CREATE INDEX i ON kept (n) WITH {'defer_build': true}",
        ],
    );
    drop(server);
    let server = Tallyd::start_in(folder.path(), &[]);
    check(&server, "deferred");

    let (dump, copy) = (folder.path().join("dump"), Tallyd::start(&[]));
    std::fs::write(&dump, run(&server, &["dump"])).unwrap();
    run(&copy, &["restore", dump.to_str().unwrap()]);
    check(&copy, "online");
    run(&copy, &["bucket", "set", "kept", "--flushing", "on"]);
    assert_eq!(post(&copy, "/kept/controller/doFlush", "").status, 200);
    assert_eq!(get(&copy, "/api/buckets")["buckets"][1]["items"], 0);
}
