//! The server's options for who gets in, and how.

use std::env;
use std::fs::File;
use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::builder::BoolishValueParser;

use crate::events::input::as_utf8;
use crate::node::{Certificate, Endpoint, HttpConfig, WhenPortTaken};
use crate::protocol::users::{ConfiguredUsers, WithoutUsers};

pub const DEFAULT_HTTP_PORT: u16 = 8093;
const MAX_SECRETS_FILE: u64 = 1 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Access")]
pub struct Access {
    /// A file of user:password lines, for admins. One can also be set with TALLYD_USER, and
    /// TALLYD_PASSWORD or TALLYD_PASSWORD_FILE
    #[arg(short = 'Y', long, value_name = "FILE", env = "TALLYD_AUTH_FILE")]
    auth_file: Option<PathBuf>,

    /// Let a data store listen beyond loopback although it has no users
    #[arg(long, env = "TALLYD_NO_AUTH", value_parser = BoolishValueParser::new())]
    no_auth: bool,

    /// Require TLS on both ports, with this PEM certificate chain
    #[arg(
        long,
        value_name = "FILE",
        env = "TALLYD_TLS_CERT",
        requires = "tls_key"
    )]
    pub tls_cert: Option<PathBuf>,

    /// The certificate's PEM private key
    #[arg(
        long,
        value_name = "FILE",
        env = "TALLYD_TLS_KEY",
        requires = "tls_cert"
    )]
    pub tls_key: Option<PathBuf>,

    /// The HTTP port, on the data port's addresses; 0 for none
    /// [default: 8093; none with --cache or -s]
    #[arg(long, value_name = "PORT", env = "TALLYD_HTTP_PORT")]
    http_port: Option<u16>,

    /// Serve HTTP on this address instead
    #[arg(long, value_name = "IP:PORT", env = "TALLYD_HTTP_ADDRESS")]
    http_address: Option<SocketAddr>,

    /// DNS names by which HTTP may be reached when there are no users; repeat it or use commas
    #[arg(
        long,
        value_name = "NAME",
        env = "TALLYD_ALLOW_HOST",
        value_delimiter = ','
    )]
    allow_host: Vec<String>,
}

impl Access {
    pub fn users(&self) -> Result<ConfiguredUsers> {
        let mut users = ConfiguredUsers::default();
        if let Some(path) = &self.auth_file {
            let lines = read_secrets(path)?;
            (users.add_lines(&lines)).map_err(|error| anyhow!("{}, {error}", path.display()))?;
            ensure!(!users.is_empty(), "{} names no user", path.display());
        }
        let password = secret_variable("TALLYD_PASSWORD")?;
        match (variable("TALLYD_USER")?, password) {
            (Some(name), Some(password)) => {
                (users.add(&name, &password)).map_err(|error| anyhow!("TALLYD_USER: {error}"))?;
            }
            (Some(_), None) => bail!("TALLYD_USER needs TALLYD_PASSWORD or TALLYD_PASSWORD_FILE"),
            (None, Some(_)) => bail!("a password is set, but TALLYD_USER is not"),
            (None, None) => {}
        }
        Ok(users)
    }

    /// A data store with no users may listen only on loopback, unless `--no-auth` is given.
    pub fn without_users(&self, addresses: impl IntoIterator<Item = SocketAddr>) -> WithoutUsers {
        let is_exposed = |address: &SocketAddr| !address.ip().to_canonical().is_loopback();
        match addresses.into_iter().find(is_exposed) {
            _ if self.no_auth => WithoutUsers::Open,
            Some(address) => WithoutUsers::Refuse(format!(
                "refusing to listen on {address} with no users, as anyone who can reach it could \
                 read and delete the data. Either set a user (TALLYD_USER with TALLYD_PASSWORD, \
                 or -Y FILE), or give --no-auth if the network is trusted"
            )),
            None => WithoutUsers::OpenAtFirst,
        }
    }

    pub fn certificate(&self) -> Result<Option<Certificate>> {
        let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        files
            .map(|(chain, key)| Certificate::read(chain, key))
            .transpose()
    }

    pub fn http(&self, endpoints: &[Endpoint], is_cache: bool) -> Result<HttpConfig> {
        Ok(HttpConfig {
            addresses: self.http_addresses(endpoints, is_cache),
            when_port_taken: match (self.http_port, self.http_address) {
                // A second server on a machine should need only its own -p and --data-dir.
                (None, None) => WhenPortTaken::GoWithoutHttp,
                _ => WhenPortTaken::Fail,
            },
            allowed_hosts: self.allowed_hosts()?,
        })
    }

    fn http_addresses(&self, endpoints: &[Endpoint], is_cache: bool) -> Vec<SocketAddr> {
        let data = endpoints.iter().filter_map(Endpoint::address);
        let mut addresses: Vec<_> = match (self.http_port, self.http_address) {
            (Some(0), _) => return Vec::new(),
            (_, Some(address)) => return vec![address],
            (None, None) if is_cache => return Vec::new(),
            // Whoever wants any free port for data wants the same for HTTP.
            (None, None) => data
                .map(|data| match data.port() {
                    0 => data,
                    _ => (data.ip(), DEFAULT_HTTP_PORT).into(),
                })
                .collect(),
            (Some(port), None) => data.map(|data| (data.ip(), port).into()).collect(),
        };
        if let (Some(port), true) = (self.http_port, addresses.is_empty()) {
            addresses.push((Ipv4Addr::LOCALHOST, port).into());
        }
        addresses.dedup();
        addresses
    }

    fn allowed_hosts(&self) -> Result<Vec<String>> {
        let names = self
            .allow_host
            .iter()
            .map(|name| name.trim().trim_end_matches('.'));
        let is_name = |name: &str| !name.contains([':', '/', '*', ' ']);
        match names.clone().find(|name| !is_name(name)) {
            Some(name) => {
                bail!("--allow-host takes a bare name, such as tallyd.example, not {name:?}")
            }
            None => Ok(names.map(str::to_owned).collect()),
        }
    }
}

/// An empty variable counts as unset, since compose files pass them so.
fn variable(name: &str) -> Result<Option<String>> {
    let value = env::var_os(name).filter(|value| !value.is_empty());
    let text = value.map(|value| {
        value
            .into_string()
            .map_err(|_| anyhow!("{name} is not UTF-8"))
    });
    text.transpose()
}

/// The value of `name`, or the content of the file that `name` with `_FILE` after it names.
pub fn secret_variable(name: &str) -> Result<Option<String>> {
    match (variable(name)?, variable(&format!("{name}_FILE"))?) {
        (Some(_), Some(_)) => bail!("set {name} or {name}_FILE, not both"),
        (None, Some(path)) => read_password(Path::new(&path)).map(Some),
        (secret, None) => Ok(secret),
    }
}

pub fn read_password(path: &Path) -> Result<String> {
    Ok(read_secrets(path)?
        .trim_end_matches(['\r', '\n'])
        .to_owned())
}

fn read_secrets(path: &Path) -> Result<String> {
    let mut text = String::new();
    File::open(path)
        .map(|file| as_utf8(file, None))
        .and_then(|file| file.take(MAX_SECRETS_FILE + 1).read_to_string(&mut text))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        text.len() as u64 <= MAX_SECRETS_FILE,
        "{} is over 1 MiB",
        path.display()
    );
    Ok(text)
}
