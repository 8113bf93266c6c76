//! A listing, query or dump reads each group once and whole, or fails.

use std::io::{BufRead, BufReader, Read};

use serde_json::{Value, json};

use crate::events::spawn;
use crate::support::{Cluster, Tallyd, Telnet};

/// A listing of one group overfills every buffer on its way, since each `%` is written as three bytes.
const ITEMS: usize = 16_000;
const PADDING: usize = 240;

fn filled(items: usize) -> Cluster {
    let cluster = Cluster::founded(&["--groups", "2"]);
    let (mut telnet, padding) = (cluster.telnet(0), "%".repeat(PADDING));
    let set = |n| format!("set n{n:06}{padding} 0 0 2 noreply\r\n{{}}\r\n");
    telnet.send(String::from_iter((0..items).map(set)));
    assert_eq!(telnet.ask("mn"), "MN");
    cluster
}

/// The numbers of the keys in a reader's output, or `None` if it said that it failed.
type Finish = Box<dyn FnOnce() -> Option<Vec<usize>>>;

fn number_after(mark: &str, line: &str) -> Option<usize> {
    line.split_once(mark)?.1.get(..6)?.parse().ok()
}

fn begin_listing(server: &Tallyd) -> Finish {
    let mut telnet = Telnet::to(server);
    telnet.send("lru_crawler metadump all\r\nquit\r\n");
    telnet.0.fill_buf().unwrap();
    Box::new(move || {
        let text = telnet.rest();
        let numbers = text.lines().filter_map(|line| number_after("key=n", line));
        text.ends_with("END\r\n").then(|| numbers.collect())
    })
}

fn begin_query(server: &Tallyd) -> Finish {
    let url = format!("http://{}/query/service", server.http_address());
    let request =
        json!({"statement": "SELECT RAW REPEAT(META().id, 3) FROM default", "timeout": "10m"});
    let post = ureq::post(url).content_type("application/json");
    let mut body = BufReader::new(
        post.send(request.to_string())
            .unwrap()
            .into_body()
            .into_reader(),
    );
    body.fill_buf().unwrap();
    Box::new(move || {
        let reply: Value = serde_json::from_reader(body).ok()?;
        let rows = reply["results"]
            .as_array()
            .filter(|_| reply["status"] == "success")?;
        rows.iter()
            .map(|row| number_after("n", row.as_str()?))
            .collect()
    })
}

fn begin_dump(server: &Tallyd) -> Finish {
    let mut dump = spawn(server.address, "dump", &[]);
    let mut out = BufReader::new(dump.stdout.take().unwrap());
    out.fill_buf().unwrap();
    Box::new(move || {
        let lines = out.lines().map(Result::unwrap);
        let numbers = lines
            .filter_map(|line| number_after(r#""key":"n"#, &line))
            .collect();
        dump.wait().unwrap().success().then_some(numbers)
    })
}

/// Has one reader of each kind stand still while `meanwhile` runs. Returns how many failed.
#[track_caller]
fn read_across(cluster: &mut Cluster, node: usize, meanwhile: impl FnOnce(&mut Cluster)) -> usize {
    let readers = [begin_listing, begin_query, begin_dump].map(|begin| begin(cluster.node(node)));
    meanwhile(cluster);
    let mut failures = 0;
    for (kind, finish) in ["listing", "query", "dump"].into_iter().zip(readers) {
        let Some(mut numbers) = finish() else {
            failures += 1;
            continue;
        };
        numbers.sort_unstable();
        let count = numbers.len();
        assert!(
            numbers.into_iter().eq(0..ITEMS),
            "the {kind} had {count} items"
        );
    }
    failures
}

#[test]
#[ignore = "slow"]
fn a_reader_gets_everything_once_or_an_error_when_a_leader_dies_or_a_copy_moves() {
    let mut cluster = filled(ITEMS);
    let leader = cluster.leader_of(1);
    let failures = read_across(&mut cluster, (leader + 1) % 3, |it| it.kill(leader));
    println!("{failures} of 3 failed after a kill");
    cluster.start(leader);
    cluster.settle();

    let leader = cluster.leader_of(1);
    let failures = read_across(&mut cluster, (leader + 1) % 3, |cluster| {
        cluster.start(3);
        cluster.await_log(3, "serving in the cluster");
        cluster.remove(leader, 3);
    });
    println!("{failures} of 3 failed after a move");
    assert_eq!(read_across(&mut cluster, 3, |_| {}), 0);
}

#[test]
fn a_dump_reads_the_counters_after_every_group() {
    let cluster = filled(3000);
    let mut dump = spawn(cluster.node(1).address, "dump", &[]);
    let mut out = dump.stdout.take().unwrap();
    // The dump is now in its first group, and stalls on the full pipe.
    out.read_exact(&mut [0; 1000]).unwrap();
    let mut telnet = cluster.telnet(2);
    for n in 0..20 {
        telnet.set(&format!("T{n}::2015062216::counter"), "1");
        telnet.set(&format!("T{n}::2015062216::1"), "{}");
    }
    let rest = std::io::read_to_string(out).unwrap();
    assert!(dump.wait().unwrap().success());
    assert_eq!(rest.matches("::counter").count(), 20);
}
