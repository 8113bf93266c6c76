//! How the subcommands reach a server.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{bail, ensure};
use clap::builder::BoolishValueParser;

use super::access::read_password;
use super::duration::parse_duration;
use crate::cli::streams::note;
use crate::client::{ConnectOptions, Login, Servers, Trust};
use crate::model::DEFAULT_BUCKET;
use crate::model::parse_keyspace_name;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct ConnectArgs {
    /// The tallyd or memcached server, or several nodes of a cluster to move among if one fails
    #[arg(
        long,
        env = "TALLYD_SERVER",
        value_name = "HOST:PORT,...", value_delimiter = ',', value_parser = address,
        default_value = "127.0.0.1:11211"
    )]
    server: Vec<String>,

    /// Give up on a server that is silent for this long
    #[arg(long, env = "TALLYD_TIMEOUT", value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,

    /// Log in as this user, with the password in TALLYD_PASSWORD or --password-file
    #[arg(long, env = "TALLYD_USER", value_name = "NAME")]
    user: Option<String>,

    /// A file that holds the password
    // PathBuf's parser would refuse the empty variable that a compose file may pass.
    #[arg(long, env = "TALLYD_PASSWORD_FILE", value_name = "FILE")]
    password_file: Option<OsString>,

    /// Use TLS, trusting the system's certificate authorities
    #[arg(long, env = "TALLYD_TLS", value_parser = BoolishValueParser::new())]
    tls: bool,

    /// Use TLS, trusting only the authorities in this PEM file
    #[arg(long, env = "TALLYD_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
}

impl ConnectArgs {
    pub fn options(&self) -> anyhow::Result<ConnectOptions> {
        let tls = match &self.tls_ca {
            Some(path) => Some(Trust::file(path)?),
            None => self.tls.then(Trust::system).transpose()?,
        };
        Ok(ConnectOptions {
            servers: servers(self.server.clone()),
            timeout: self.timeout,
            login: self.login()?,
            tls,
            bucket: DEFAULT_BUCKET.into(),
        })
    }

    /// No flag takes the password itself, since any user of the machine can read a command line.
    fn login(&self) -> anyhow::Result<Option<Login>> {
        let Some(user) = self.user.clone().filter(|user| !user.is_empty()) else {
            return Ok(None);
        };
        let password = match self.password_file.as_ref().filter(|path| !path.is_empty()) {
            Some(path) => read_password(path.as_ref())?,
            None => match env::var("TALLYD_PASSWORD") {
                Ok(password) => password,
                Err(_) => {
                    bail!("--user needs a password: set TALLYD_PASSWORD or give --password-file")
                }
            },
        };
        ensure!(!password.is_empty(), "the password of {user:?} is empty");
        Ok(Some(Login { user, password }))
    }
}

/// Reads `HOST:PORT`, or the URL that the server prints for its HTTP port.
pub fn address(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let address = match text.split_once("://") {
        None => text,
        Some(("http", rest)) => rest.split(['/', '?', '#']).next().unwrap_or(rest),
        Some(("https", _)) => return Err("leave out https://, and give --tls or --tls-ca"),
        Some(_) => return Err("expected HOST:PORT, such as 127.0.0.1:11211, and not a URL"),
    };
    match address.rsplit_once(':') {
        Some((_, port)) if port.parse::<u16>().is_ok() => Ok(address.to_owned()),
        _ => Err(
            "expected HOST:PORT, such as 127.0.0.1:11211, or several with a comma between each two",
        ),
    }
}

pub fn servers(addresses: Vec<String>) -> Servers {
    Servers::new(addresses, |error| {
        note(format_args!("{error}; trying the next server"))
    })
}

/// For the subcommands that work in one bucket.
#[derive(clap::Args)]
pub struct BucketArgs {
    /// The bucket to use, or a collection as BUCKET:SCOPE:COLLECTION
    // This reads no variable, since TALLYD_BUCKET is the server's list of buckets to create.
    #[arg(long, value_name = "NAME", default_value = DEFAULT_BUCKET, value_parser = parse_keyspace_name)]
    bucket: String,

    #[command(flatten)]
    connect: ConnectArgs,
}

impl BucketArgs {
    pub fn options(&self) -> anyhow::Result<ConnectOptions> {
        Ok(self.connect.options()?.in_bucket(&self.bucket))
    }
}
