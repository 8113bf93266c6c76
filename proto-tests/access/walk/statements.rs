//! Each kind of statement, and each way in which one can reach a keyspace.

use super::Need::{Admin, Index, Read, Write};
use super::*;

/// `THERE` is some places in turn, and `VIEW` its view. `HERE` is a place that the person can write,
/// if there is one, so that only the other can be the cause of a refusal.
#[rustfmt::skip]
const STATEMENTS: &[(Need, &str)] = &[
    (Read, "SELECT * FROM THERE t USE KEYS 'k'"),
    (Read, "SELECT * FROM VIEW"),
    (Read, "EXPLAIN SELECT * FROM THERE t WHERE n = 1"),
    (Read, "SELECT * FROM [1] AS one JOIN THERE t ON KEYS 'k'"),
    (Read, "SELECT * FROM [1] AS one LEFT NEST THERE t ON KEYS 'k'"),
    (Read, "SELECT (SELECT RAW n FROM THERE t USE KEYS 'k') AS n"),
    (Read, "WITH w AS (SELECT n FROM VIEW) SELECT 1 UNION SELECT * FROM w"),
    (Read, "PREPARE FORCE p AS SELECT * FROM THERE t USE KEYS 'k'"),
    (Read, "EXECUTE `[TEXT]`"),
    (Read, "UPSERT INTO HERE (KEY 'copy', VALUE t) SELECT t FROM THERE t USE KEYS 'none'"),
    (Read, "UPDATE HERE h USE KEYS 'none' SET h.n = (SELECT * FROM THERE t USE KEYS 'k')"),
    (Read, "DELETE FROM HERE h USE KEYS 'none' RETURNING (SELECT * FROM VIEW) AS v"),
    (Read, "MERGE INTO HERE h USING THERE t ON KEY 'none' WHEN MATCHED THEN DELETE"),
    (Write, "INSERT INTO THERE VALUES ('k', 1)"),
    (Write, "UPSERT INTO THERE VALUES ('y', 1)"),
    (Write, "UPDATE THERE t USE KEYS 'none' SET t.n = 2"),
    (Write, "DELETE FROM THERE t USE KEYS 'y'"),
    (Write, "MERGE INTO THERE t USING [1] AS one ON KEY 'none' WHEN MATCHED THEN DELETE"),
    (Write, "EXECUTE `[DELETION]` USING ['THERE']"),
    (Index, "CREATE INDEX IF NOT EXISTS n_NAME ON THERE (n)"),
    (Index, "BUILD INDEX ON THERE (n_NAME)"),
    (Index, "DROP INDEX IF EXISTS absent ON THERE"),
    (Admin, "CREATE MATERIALIZED VIEW IF NOT EXISTS VIEW AS SELECT COUNT(*) AS c FROM THERE"),
    (Admin, "DROP MATERIALIZED VIEW IF EXISTS absent"),
    (Admin, "CREATE SCOPE IF NOT EXISTS logs.app"),
    (Admin, "DROP SCOPE IF EXISTS logs.absent"),
    (Admin, "CREATE COLLECTION IF NOT EXISTS logs.app.errors"),
    (Admin, "DROP COLLECTION IF EXISTS logs.app.absent"),
];

/// The name that PREPARE gives holds the text, so anyone can make one up.
fn name_of(text: &str) -> String {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
    BASE64_URL_SAFE_NO_PAD.encode(text)
}

pub(super) fn walk(server: &Tallyd, person: &Person) {
    let here = PLACES.iter().find(|place| person.may(Write, place));
    for &(need, template) in STATEMENTS {
        if template.contains(" HERE") && here.is_none() {
            continue;
        }
        let places = if need == Admin {
            vec![LOGS]
        } else {
            person.edges(need)
        };
        for place in places {
            let (there, name) = (dotted(place), place.replace(':', "_"));
            let statement = (template.replace("THERE", &there))
                .replace(" HERE", &format!(" {}", dotted(here.unwrap_or(&""))))
                .replace("FROM VIEW", &format!("FROM v_{name}"))
                .replace("EXISTS VIEW", &format!("EXISTS v_{name}"))
                .replace("NAME", &name)
                .replace("DELETION", &name_of("DELETE FROM $1 t USE KEYS 'none'"))
                .replace(
                    "TEXT",
                    &name_of(&format!("SELECT * FROM {there} t USE KEYS 'k'")),
                );
            let (is_allowed, reply) = (
                person.may(need, place),
                query_as(server, person.name, &statement),
            );
            let has_run = reply.contains(SUCCESS) || reply.contains("Duplicate");
            assert_eq!(has_run, is_allowed, "{}: {statement}: {reply}", person.name);
            person.check(is_allowed, &statement, &reply);
        }
    }
}
