//! SQLite's side: the `sqlite3` program runs a script on a database in memory, and times itself.

use std::io::{BufWriter, Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::{Answer, SQLITE, SQLITE_CREATE_INDEX, Step};
use crate::contenders::first_installed;
use crate::events::{Events, WRITERS};
use crate::server::{Cores, spawn};

const PROGRAM: &str = "sqlite3";
const TIMER_PREFIX: &str = "Run Time: ";

/// Prints SQLite's version or absence, and returns its answers if it is installed.
pub fn follow(events: &Events, steps: &[Step], cores: Cores) -> Result<Option<Vec<Answer>>> {
    let Some((program, version)) = first_installed([PathBuf::from(PROGRAM)])? else {
        println!("- {SQLITE}: absent, no {PROGRAM} on PATH, so query results are not compared");
        return Ok(None);
    };
    let number = version.split(' ').next().unwrap_or_default();
    println!("- {SQLITE}: {number}");

    let mut script = BufWriter::new(tempfile::tempfile()?);
    write_script(events, steps, &mut script)?;
    let mut script = script.into_inner()?;
    script.rewind()?;

    let mut command = Command::new(program);
    command.args(["-init", "/dev/null", "-batch", "-bail", "-json", ":memory:"]);
    command.stdin(script).stdout(Stdio::piped());
    let output = spawn(&mut command, cores)?.wait_with_output()?;
    ensure!(output.status.success(), "it ended with {}", output.status);

    let answers = read_answers(str::from_utf8(&output.stdout)?)?;
    let runs = |step: &Step| match step {
        Step::Store(_) => 0,
        Step::Ask(_, runs) => *runs,
    };
    let (asked, answered) = (steps.iter().map(runs).sum::<usize>(), answers.len());
    ensure!(answered == asked, "it answered {answered} of {asked}");
    Ok(Some(answers))
}

fn write_script(events: &Events, steps: &[Step], out: &mut impl Write) -> Result<()> {
    writeln!(out, "PRAGMA temp_store = MEMORY;")?;
    writeln!(out, "CREATE TABLE events (key TEXT PRIMARY KEY, doc TEXT);")?;
    writeln!(out, "{SQLITE_CREATE_INDEX};")?;
    let mut value = Vec::new();
    for step in steps {
        match step {
            Step::Store(positions) => {
                writeln!(out, ".timer off\nBEGIN;")?;
                for index in positions.start * WRITERS..positions.end * WRITERS {
                    let event = events.nth(index);
                    value.clear();
                    event.write_value(&mut value);
                    let (key, doc) = (str::from_utf8(&event.key)?, str::from_utf8(&value)?);
                    writeln!(out, "INSERT INTO events VALUES ('{key}', '{doc}');")?;
                }
                writeln!(out, "COMMIT;\n.timer on")?;
            }
            Step::Ask(query, runs) => {
                for _ in 0..*runs {
                    writeln!(out, "{};", query.sqlite)?;
                }
            }
        }
    }
    Ok(())
}

/// Each answer is a JSON array, or nothing if it has no rows, and then the timer's line.
fn read_answers(mut output: &str) -> Result<Vec<Answer>> {
    let mut answers = Vec::new();
    while let Some((rows, rest)) = output.split_once(TIMER_PREFIX) {
        let (timer, rest) = rest.split_once('\n').context("its output is cut short")?;
        // Older versions round the real time to milliseconds, so this takes the CPU time.
        let ["real", _, "user", user, "sys", system] = timer.split(' ').collect::<Vec<_>>()[..]
        else {
            bail!("unexpected timer line `{timer}`");
        };
        answers.push(Answer {
            rows: serde_json::from_str(if rows.is_empty() { "[]" } else { rows })?,
            elapsed: Duration::try_from_secs_f64(user.parse::<f64>()? + system.parse::<f64>()?)?,
        });
        output = rest;
    }
    Ok(answers)
}
