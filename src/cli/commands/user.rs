//! `tallyd user`: lists, adds, changes, drops and backs up the users of a running server.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use console::Term;

use crate::cli::options::access::read_password;
use crate::cli::options::connect::ConnectArgs;
use crate::cli::streams::{note, say};
use crate::cli::table::table;
use crate::client::UserClient;
use crate::events::input::as_utf8;
use crate::model::access::{PasswordHash, Role, User, UserChange, UserFault, UserUpdate};
use crate::protocol::users::{ListedUser, hash_password};

/// A server takes no longer line.
const MAX_IMPORT: u64 = 15 << 20;

const ROLES: &str = "\
Roles:
  reader:PATH   read items, by key, listing or query
  writer:PATH   read and change them
  monitor       see metrics and status
  admin         do everything
A PATH is BUCKET, BUCKET:SCOPE or BUCKET:SCOPE:COLLECTION, or * for every bucket.
Couchbase's usual names work too, such as data_reader:PATH and bucket_full_access:PATH.

Example:
  tallyd user add app --role reader:logs --role writer:users";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the users and their roles
    List {
        /// Print a line of JSON for each
        #[arg(long)]
        json: bool,

        #[command(flatten)]
        connect: ConnectArgs,
    },
    /// Add a user. The password is asked for on a terminal, or else is the first line of the input
    #[command(after_help = ROLES, mut_arg("roles", |arg| arg.required(true)))]
    Add(Settings),
    /// Change a user. A new password ends its connections
    #[command(after_help = ROLES)]
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true)
        .args(["roles", "full_name", "new_password", "new_password_file"]))]
    Set {
        /// Ask for a new password on a terminal, or else read it from the input
        #[arg(long, conflicts_with = "new_password_file")]
        new_password: bool,

        #[command(flatten)]
        settings: Settings,
    },
    /// Remove a user, which ends its connections
    Drop(Named),
    /// Print the stored users with their passwords' hashes, as a backup. Keep it private
    Export(ConnectArgs),
    /// Add or replace the users of an export, all or none
    Import {
        /// [default: the input]
        #[arg(help_heading = None)]
        file: Option<PathBuf>,

        #[command(flatten)]
        connect: ConnectArgs,
    },
}

#[derive(clap::Args)]
pub struct Named {
    /// Up to 256 bytes, with no space or colon
    #[arg(value_parser = user_name, help_heading = None)]
    name: String,

    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(clap::Args)]
pub struct Settings {
    /// A role; repeat it or use commas. They replace those that the user had
    #[arg(long = "role", value_name = "ROLE", value_delimiter = ',')]
    roles: Vec<Role>,

    /// A name for people to read
    #[arg(long, value_name = "TEXT")]
    full_name: Option<String>,

    /// A file that holds the user's new password
    #[arg(long, value_name = "FILE")]
    new_password_file: Option<PathBuf>,

    #[command(flatten)]
    user: Named,
}

fn user_name(text: &str) -> Result<String, UserFault> {
    User::check_name(text).map(|()| text.to_owned())
}

pub fn run(command: Command) -> Result<ExitCode> {
    let client = |connect: &ConnectArgs| anyhow::Ok(UserClient::connect(&connect.options()?)?);
    match command {
        Command::List { json, connect } => match client(&connect)?.list()? {
            users if json => print_lines(&users)?,
            users if users.is_empty() => note("The server has no users, and lets everyone in."),
            users => say(describe(&users))?,
        },
        Command::Add(settings) => {
            client(&settings.user.connect)?.change(&UserChange::Add(User {
                password_hash: settings.new_password()?,
                name: settings.user.name,
                full_name: settings.full_name,
                roles: settings.roles,
            }))?;
        }
        Command::Set {
            new_password,
            settings,
        } => {
            let has_password = new_password || settings.new_password_file.is_some();
            client(&settings.user.connect)?.change(&UserChange::Set(UserUpdate {
                password_hash: has_password.then(|| settings.new_password()).transpose()?,
                name: settings.user.name,
                full_name: settings.full_name,
                roles: Some(settings.roles).filter(|roles| !roles.is_empty()),
            }))?;
        }
        Command::Drop(user) => client(&user.connect)?.change(&UserChange::Drop(user.name))?,
        Command::Export(connect) => print_lines(&client(&connect)?.export()?)?,
        Command::Import { file, connect } => {
            let users = read_export(file.as_deref())?;
            let count = users.len();
            if count > 0 {
                client(&connect)?.change(&UserChange::Put(users))?;
            }
            note(format_args!("{count} imported"));
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Settings {
    /// No flag takes the password itself, since any user of the machine can read a command line.
    fn new_password(&self) -> Result<PasswordHash> {
        let password = match &self.new_password_file {
            Some(path) => read_password(path)?,
            None if io::stdin().is_terminal() => {
                let first = ask_secretly(&format!("New password for {}: ", self.user.name))?;
                ensure!(
                    first == ask_secretly("Again: ")?,
                    "the two passwords differ"
                );
                first
            }
            None => {
                let input = as_utf8(io::stdin(), None).take(2 * User::MAX_LEN as u64);
                let mut lines = BufReader::new(input).lines();
                let first = lines
                    .next()
                    .transpose()
                    .context("cannot read the password")?;
                first.context(
                    "the input has no password; give it there, or in --new-password-file",
                )?
            }
        };
        Ok(hash_password(&password)?)
    }
}

fn ask_secretly(question: &str) -> io::Result<String> {
    let terminal = Term::stderr();
    terminal.write_str(question)?;
    terminal.read_secure_line()
}

fn print_lines(users: &[impl serde::Serialize]) -> Result<()> {
    (users.iter()).try_for_each(|user| say(serde_json::to_string(user)?))
}

fn read_export(path: Option<&Path>) -> Result<Vec<User>> {
    let input: Box<dyn Read> = match path.filter(|path| *path != Path::new("-")) {
        Some(path) => {
            Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?)
        }
        None => Box::new(io::stdin()),
    };
    let text = io::read_to_string(as_utf8(input, None).take(MAX_IMPORT + 1));
    let text = text.context("cannot read the export")?;
    ensure!(
        text.len() as u64 <= MAX_IMPORT,
        "that is too long for an export of users"
    );
    let users = serde_json::Deserializer::from_str(&text).into_iter();
    (users.collect::<Result<_, _>>()).context("that is not an export of users")
}

fn describe(users: &[ListedUser]) -> String {
    let row = |user: &ListedUser| {
        [
            user.name.clone(),
            Vec::from_iter(user.roles.iter().map(Role::to_string)).join(","),
            if user.configured { "options" } else { "stored" }.to_owned(),
            user.full_name.clone().unwrap_or_default(),
        ]
    };
    let heading = ["USER", "ROLES", "SOURCE", "FULL NAME"];
    table(heading, 0..0, users.iter().map(row))
}
