//! Replays every script under `scripts/`, each on an engine of its own.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use goldenscript::{Command, Context};
use tallyd::engine::Config;
use tallyd::model::{Key, Store, Ttl};
use tallyd::query::{QueryRequest, Value};

use super::database::Database;

type Shown = Result<String, Box<dyn Error>>;

struct Runner {
    database: Database,
    /// The settings of the next statement.
    request: QueryRequest,
}

impl Runner {
    fn statement(&mut self, statement: &str) -> Vec<String> {
        let mut request = std::mem::replace(&mut self.request, QueryRequest::new(""));
        self.request.names = request.names.clone();
        request.statement = statement.replace("<newline>", "\n");
        let (rows, outcome) = self.database.run(&request);
        let mut lines: Vec<_> = rows.iter().map(Value::to_string).collect();
        if outcome.mutations > 0 {
            lines.push(format!("mutations: {}", outcome.mutations));
        }
        if let Err(error) = outcome.result {
            lines.push(format!("error {}: {error}", error.code as u16));
        }
        lines
    }

    fn store(&self, command: &Command) -> Result<(), Box<dyn Error>> {
        let mut args = command.consume_args();
        let mut handle = self.database.handle();
        handle.select(args.take_key("bucket").unwrap_or("default").as_bytes())?;
        let flags = args.take_key("flags").unwrap_or("0").parse()?;
        let ttl = Ttl(args.take_key("ttl").unwrap_or("0").parse()?);
        let key = args.next_pos().and_then(|key| Key::new(key.as_bytes()));
        let store = Store {
            value: args.next_pos().ok_or("no value")?.as_bytes(),
            flags,
            ttl,
            ..Store::default()
        };
        let key = key.ok_or("no key")?;
        handle.blocking(|handle| handle.store(key, store))?;
        args.reject_next()
    }

    fn set_parameters(&mut self, json: &str) -> Result<(), Box<dyn Error>> {
        match Value::from_json(json.as_bytes()) {
            Some(Value::Array(items)) => self.request.positional = items.to_vec(),
            Some(Value::Object(members)) => (self.request.named)
                .extend((members.iter()).map(|(name, value)| (name.to_string(), value.clone()))),
            _ => return Err("parameters are a JSON array or object".into()),
        }
        Ok(())
    }

    /// The operators of a statement's plan, each with the index that it reads.
    fn plan(&mut self, statement: &str) -> String {
        fn collect(node: &Value, steps: &mut Vec<String>) {
            match (node.member("#operator").as_str(), node.member("index")) {
                (None | Some("Sequence"), _) => {}
                (Some(name), Value::Text(index)) => steps.push(format!("{name}({index})")),
                (Some(name), _) => steps.push(name.into()),
            }
            match node {
                Value::Array(items) => items.iter().for_each(|item| collect(item, steps)),
                Value::Object(members) => members.iter().for_each(|(_, v)| collect(v, steps)),
                _ => {}
            }
        }
        let (shown, mut steps) = (self.statement(&format!("EXPLAIN {statement}")), Vec::new());
        match Value::from_json(shown[0].as_bytes()) {
            Some(plan) => collect(&plan, &mut steps),
            None => steps = shown,
        }
        steps.join(" ")
    }
}

impl goldenscript::Runner for Runner {
    type Command = Command;

    fn run(&mut self, command: &Command, context: &Context) -> Shown {
        let line = command.name.as_str();
        let argument = || command.consume_args().next_pos().ok_or("no argument");
        match line {
            _ if context.tags.contains("plan") => return Ok(self.plan(line)),
            _ if context.tags.contains("text") => {
                return Ok(self.database.text(format!("{line}\r\n")).replace('\r', ""));
            }
            "store" => self.store(command)?,
            "bucket" => {
                let name = argument()?;
                (self.database.handle())
                    .blocking(|handle| tallyd::engine::Admin(handle).create_bucket(name))?
            }
            "advance" => self.database.clock.advance(argument()?.parse()?),
            "parameters" => self.set_parameters(argument()?)?,
            "context" => self.request.context = Some(argument()?.into()),
            "read_only" => self.request.read_only = true,
            _ if !command.args.is_empty() => return Err("a statement starts with >".into()),
            _ => return Ok(self.statement(line).join("\n")),
        }
        Ok(String::new())
    }
}

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => (entries.flat_map(|entry| files_under(entry.unwrap().path()))).collect(),
        Err(_) => vec![path],
    }
}

#[test]
fn scripts() {
    replay(|| Database::new(Config::store()));
}

#[test]
fn scripts_with_every_item_on_disk() {
    replay(Database::cold);
}

fn replay(database: fn() -> Database) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("proto-tests/queries/scripts");
    let mut report = String::new();
    for path in files_under(root) {
        let (expected, path) = (fs::read_to_string(&path).unwrap(), path.display());
        let mut runner = Runner {
            database: database(),
            request: QueryRequest::new(""),
        };
        let actual = goldenscript::generate(&mut runner, &expected)
            .unwrap_or_else(|error| panic!("{path}: {error}"));
        let [expected, actual] =
            [&expected, &actual].map(|script| Vec::from_iter(script.trim_end().split("\n\n")));
        assert_eq!(expected.len(), actual.len(), "{path}");
        for (expected, actual) in expected.iter().zip(actual).filter(|(a, b)| *a != b) {
            let (_, answer) = actual.split_once("\n---\n").unwrap();
            report += &format!("\n{path}:\n{expected}\n--- but tallyd answered:\n{answer}\n");
        }
    }
    assert!(report.is_empty(), "{report}");
}
