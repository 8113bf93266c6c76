//! A cluster answers each statement as a single node does.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{ask, metric, mutations};
use crate::support::{Cluster, Tallyd, eventually};

const KEYS: u32 = 150;
/// The fractions add up exactly, in any order.
const SCALARS: &[&str] = &[
    "null",
    "true",
    "-1",
    "0",
    "1",
    "1",
    "2",
    "2.5",
    r#""a""#,
    r#""ab""#,
    r#""k7""#,
    "[1]",
    r#"{"x":1}"#,
];
const INDEXES: &[&str] = &["ab ON default (a, b DESC)", "t ON default (DISTINCT tags)"];

/// `?` is a random value.
const READS: &[&str] = &[
    "SELECT META().id, d.* FROM default d WHERE a = ?",
    "SELECT RAW d FROM default d WHERE a IS MISSING",
    "SELECT RAW [a, c, MISSING, NAN(), META().type] FROM default WHERE a > ? AND b <= ?",
    "SELECT RAW META().id FROM default WHERE META().id LIKE 'k1%' AND b != ?",
    "SELECT RAW META().event FROM default WHERE META().event.type IN ['a b', ?] AND META().event.hour > '2015-06-22T11'",
    "SELECT META().event.type, COUNT(*) n FROM default WHERE META().event.hour LIKE '2015-06-22T1%' GROUP BY META().event.type",
    "SELECT RAW [t, META(e).id] FROM ['a', ?] t JOIN default e ON META(e).event.type = t AND META(e).event.hour < NOW_UTC()",
    "SELECT RAW META().id FROM default WHERE ANY t IN tags SATISFIES t = ? END",
    "SELECT RAW b FROM default WHERE a = ? ORDER BY b LIMIT 4 OFFSET 1",
    "SELECT META().id, a AS x FROM default ORDER BY x DESC, META().id LIMIT 7",
    "SELECT DISTINCT RAW a FROM default WHERE a > ? ORDER BY a LIMIT 3",
    "SELECT DISTINCT a, b FROM default",
    "SELECT RAW COUNT(*) FROM (SELECT a FROM default WHERE a >= ? LIMIT 9) x",
    "SELECT COUNT(*) n, SUM(a) s, MIN(b) m FROM default WHERE a = 'nothing'",
    "SELECT a, COUNT(*) n, COUNTN(b) c, SUM(b) s, AVG(b) v, MIN(b) lo, MAX(b) hi FROM default GROUP BY a",
    "SELECT COUNT(DISTINCT a) c, SUM(DISTINCT b) s, ARRAY_AGG(b) l, ARRAY_AGG(DISTINCT a) u, MEDIAN(b) m, \
     ROUND(VARIANCE(b), 6) v, MAX(a) FILTER (WHERE b = ?) f FROM default",
    "SELECT t, COUNT(*) n FROM default d UNNEST d.tags t WHERE d.a > ? GROUP BY t HAVING COUNT(*) > 1",
    "SELECT d.a, d.tags, COUNT(*) n FROM default d GROUP BY d",
    "SELECT x, y, SUM(b) s FROM default LET x = TYPE(a), y = x || '!' GROUP BY x",
    "SELECT META().type, COUNT(*) n FROM default GROUP BY META().type",
    "SELECT a, RANK() OVER (ORDER BY COUNT(*)) r FROM default GROUP BY a",
    "SELECT a, COUNT(*) OVER (PARTITION BY a) n FROM default WHERE b = ?",
    "SELECT RAW [META(l).id, META(r).id] FROM default l JOIN default r ON r.a = l.b AND r.b = ? \
     WHERE META(l).id LIKE 'k2_'",
    "SELECT RAW [META(l).id, r.a] FROM default l LEFT JOIN default r ON KEYS l.a WHERE l.b = ?",
    "SELECT RAW [x, (SELECT RAW COUNT(*) FROM default d WHERE d.a = x)] FROM [?, ?, ?] x",
    "SELECT RAW ARRAY (SELECT RAW COUNT(*) FROM default d WHERE ANY t IN d.tags SATISFIES t = x END) \
     FOR x IN [?, ?] END",
    "SELECT RAW META().id FROM default WHERE a IN (SELECT RAW d.b FROM default d WHERE d.a = ?)",
    "SELECT RAW META(d).id FROM default d WHERE EXISTS (SELECT 1 FROM d.tags t WHERE t = d.a) AND d.b > ?",
    "WITH w AS (?) SELECT RAW COUNT(*) FROM default WHERE a = w AND RANDOM() < 2",
    "SELECT RAW COUNT(DISTINCT UUID()) FROM default",
    "SELECT RAW COUNT(DISTINCT NOW_MILLIS()) FROM default",
    "SELECT RAW a FROM default WHERE a = ? UNION ALL SELECT RAW b FROM default WHERE b = ?",
    "SELECT RAW [x, META(d).id] FROM default d RIGHT JOIN [?, ?, 'nothing'] x ON d.a = x",
    "SELECT a, g FROM default d WHERE b > ? GROUP BY a GROUP AS g",
    // Errors, and expressions that would fail if a row reached them.
    "SELECT RAW ABORT('no') FROM default",
    "SELECT RAW 1 FROM default WHERE c = 'nothing' AND b IN (SELECT RAW ABORT('no'))",
    "SELECT RAW 1 FROM default d WHERE EXISTS (SELECT 1 FROM d.nothing n) AND ABORT('no')",
];
const WRITES: &[&str] = &[
    "UPDATE default SET a = b, b = ? WHERE a = ? RETURNING META().id, a, b",
    "UPDATE default d SET c = (SELECT RAW COUNT(*) FROM default e WHERE e.c IS VALUED) WHERE b = ?",
    "DELETE FROM default d WHERE a = ? AND b > ? RETURNING META().id, d",
    "DELETE FROM default d WHERE a = ? AND b IN (SELECT RAW e.a FROM default e WHERE e.b = ?) RETURNING d",
    "UPSERT INTO default (KEY k, VALUE v) SELECT META().id || 'x' k, {'a': b} v FROM default WHERE a = ? RETURNING a",
    "UPDATE default LET was = [a, META().id] SET a = ? WHERE was[0] = ? RETURNING META().id, a, was",
    "MERGE INTO default t USING default s ON KEY META(s).id || '0' LET was = t.a \
     WHEN MATCHED THEN UPDATE SET a = s.b WHERE s.a < 1 WHEN MATCHED THEN DELETE WHERE s.a = 1 \
     WHEN NOT MATCHED THEN INSERT {'a': b} WHERE a = ? RETURNING META().id, META(s).id AS source, t, was",
    "MERGE INTO default t USING (SELECT DISTINCT RAW x FROM [?, ?, ?] x) s ON t.a = s \
     WHEN MATCHED THEN UPDATE SET b = s RETURNING META().id, s",
];

struct Pair {
    single: Tallyd,
    cluster: Cluster,
    random: Rng,
}

impl Pair {
    fn fill_in(&mut self, template: &str) -> String {
        let mut text = template.to_owned();
        while text.contains('?') {
            text = text.replacen('?', self.random.choice(SCALARS).unwrap(), 1);
        }
        text
    }

    /// Each goes to a node of its own, which must so see what was written through the others.
    fn compare(&mut self, template: &str) {
        let statement = self.fill_in(template);
        let outcome = |server: &Tallyd| {
            let reply = ask(server, json!({ "statement": statement }));
            let rows = reply["results"].as_array().into_iter().flatten();
            let mut rows = Vec::from_iter(rows.map(Value::to_string));
            if !statement.contains(" LIMIT ") {
                rows.sort();
            }
            (rows, reply["errors"].clone(), mutations(&reply))
        };
        let expected = outcome(&self.single);
        let is_meant_to_fail = template.starts_with("SELECT RAW ABORT");
        assert_eq!(
            !expected.1.is_null(),
            is_meant_to_fail,
            "{statement}: {expected:?}"
        );
        let node = self.cluster.node(self.random.usize(..3));
        assert_eq!(outcome(node), expected, "{statement}");
    }

    fn write_then_read(&mut self) {
        let shapes = [
            r#"{"a":?,"b":?,"tags":[?,?,?]}"#,
            r#"{"a":?,"b":?,"tags":?}"#,
            r#"{"b":?,"c":0.12345678901234567890123}"#,
            "BASE64_DECODE('/w==')",
            "?",
        ];
        let rows = (0..KEYS).map(|key| format!("('k{key}', {})", shapes[key as usize % 7 % 5]));
        let rows = Vec::from_iter(rows).join(", ");
        self.compare(&format!("UPSERT INTO default VALUES {rows}"));
        self.compare(
            "UPSERT INTO default (KEY k, VALUE {'a': ?}) SELECT t || '::20150622' || h || '::' || h AS k \
             FROM ['a', 'a::2015', 'a%20b'] t UNNEST ['10', '12', '23'] h",
        );
        WRITES.iter().for_each(|write| self.compare(write));
        self.read();
    }

    fn read(&mut self) {
        READS.iter().for_each(|read| self.compare(read));
    }
}

#[test]
#[ignore = "slow"]
fn with_and_without_indexes_on_warm_and_cold_data() {
    let mut pair = Pair {
        single: Tallyd::start(&[]),
        cluster: Cluster::founded(&["--groups", "3"]),
        random: Rng::with_seed(13),
    };
    pair.write_then_read();
    for index in INDEXES {
        pair.compare(&format!("CREATE INDEX {index}"));
    }
    pair.write_then_read();
    pair.compare("SELECT name, state, entries FROM system:indexes");

    // With no memory for items, a start leaves them all in the cold files.
    for node in 0..3 {
        let mut telnet = pair.cluster.telnet(node);
        telnet.ask("compact");
        eventually("it is compacted", || {
            telnet.ask("compact status").starts_with("DONE")
        });
    }
    (0..3).for_each(|node| pair.cluster.kill(node));
    for node in 0..3 {
        let mut command = pair.cluster.command(node);
        pair.cluster.start_with(node, command.args(["-m", "1b"]));
    }
    pair.read();
    WRITES.iter().for_each(|write| pair.compare(write));
    pair.compare("SELECT META().id, d FROM default d");
    let cold_reads = (0..3).map(|node| metric(pair.cluster.node(node), "cold_reads_total"));
    assert!(cold_reads.sum::<u64>() > 0);
}
