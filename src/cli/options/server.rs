//! The server's options. Those that memcached has keep its names and meanings.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::parser::ValueSource;
use clap::{ArgAction, ArgMatches, Args, FromArgMatches, ValueEnum};

use super::access::Access;
use super::bucket::any_path;
use super::cluster::ClusterOptions;
use super::size;
use crate::cli::logging::LogFormat;
use crate::engine::{Config, WhenFull};
use crate::node::{Endpoint, NodeConfig, memory};
use crate::protocol::Settings;
use crate::storage::log::Fsync;

pub const DEFAULT_DATA_DIR: &str = "./tallyd-data";
pub const EVERY_ADDRESS: &str = "*";

#[derive(Clone, Copy, ValueEnum)]
enum FsyncOption {
    /// Once it is synced to disk; survives a power cut
    Always,
    /// Once the system has it; survives kill -9, but a power cut loses up to a second
    Everysec,
}

#[derive(Args)]
pub struct Options {
    /// Where the data is kept
    #[arg(long, value_name = "FOLDER", default_value = DEFAULT_DATA_DIR, env = "TALLYD_DATA_DIR")]
    pub data_dir: PathBuf,

    /// When a write is answered
    #[arg(
        long,
        value_name = "WHEN",
        default_value = "always",
        env = "TALLYD_FSYNC"
    )]
    fsync: FsyncOption,

    /// Be a cache, as memcached is: use no disk, and evict when memory is full
    #[arg(long, env = "TALLYD_CACHE")]
    pub cache: bool,

    /// TCP port
    #[arg(short, long, default_value_t = 11211, env = "TALLYD_PORT")]
    port: u16,

    /// Addresses to listen on, each HOST or HOST:PORT, where * is every address; repeat it or use commas
    #[arg(
        short,
        long,
        value_name = "ADDRESS",
        value_delimiter = ',',
        default_value = "127.0.0.1",
        env = "TALLYD_LISTEN"
    )]
    listen: Vec<String>,

    /// Listen on this Unix socket instead of TCP
    #[arg(short = 's', long, value_name = "PATH", env = "TALLYD_UNIX_SOCKET")]
    unix_socket: Option<PathBuf>,

    /// The Unix socket's permissions, in octal
    #[arg(short = 'a', long, value_name = "MODE", default_value = "700", value_parser = octal_mode, env = "TALLYD_UNIX_MASK")]
    unix_mask: u32,

    /// Only 0 is accepted: there is no UDP
    #[arg(short = 'U', long, value_name = "0", value_parser = ["0"], hide_possible_values = true, env = "TALLYD_UDP_PORT")]
    udp_port: Option<String>,

    /// Memory for items, indexes and caches, in megabytes or with a unit. A data store reads
    /// the rest from disk
    /// [default: what fits in the container or host, up to 75%; 64m with --cache]
    #[arg(short, long, value_name = "SIZE", value_parser = size::megabytes, env = "TALLYD_MEMORY_LIMIT")]
    memory_limit: Option<usize>,

    /// With --cache, refuse writes when memory is full instead of evicting
    #[arg(short = 'M', long, env = "TALLYD_DISABLE_EVICTIONS")]
    disable_evictions: bool,

    /// The largest value, in bytes or with a unit, from 1k to 1g [default: 20m; 1m with --cache]
    #[arg(short = 'I', long, value_name = "SIZE", value_parser = size::bytes, env = "TALLYD_MAX_ITEM_SIZE")]
    max_item_size: Option<usize>,

    /// The most connections at once
    #[arg(
        short,
        long,
        value_name = "COUNT",
        default_value = "1024",
        env = "TALLYD_CONN_LIMIT"
    )]
    conn_limit: NonZeroUsize,

    /// Worker threads [default: one for each core]
    #[arg(short, long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..=1024), env = "TALLYD_THREADS")]
    threads: Option<u16>,

    /// Refuse flush_all
    #[arg(short = 'F', long, env = "TALLYD_DISABLE_FLUSH_ALL")]
    disable_flush_all: bool,

    /// Log more; repeat it for more still
    #[arg(short, long, action = ArgAction::Count, value_parser = verbosity, env = "TALLYD_VERBOSE")]
    pub verbose: u8,

    /// Create this bucket, BUCKET:SCOPE or BUCKET:SCOPE:COLLECTION if it does not exist; repeat it or use commas
    #[arg(long = "bucket", value_name = "NAME", env = "TALLYD_BUCKET", value_delimiter = ',', value_parser = any_path)]
    buckets: Vec<String>,

    /// The data port to tell Couchbase clients, when it is published under another number
    #[arg(long, value_name = "PORT", env = "TALLYD_ADVERTISE_PORT")]
    advertise_port: Option<u16>,

    /// The same for the HTTP port
    #[arg(long, value_name = "PORT", env = "TALLYD_ADVERTISE_HTTP_PORT")]
    advertise_http_port: Option<u16>,

    /// The form of the log, which goes to standard error
    #[arg(
        long,
        value_name = "FORMAT",
        default_value = "text",
        env = "TALLYD_LOG_FORMAT"
    )]
    pub log_format: LogFormat,

    #[command(flatten)]
    pub access: Access,

    #[command(flatten)]
    pub cluster: ClusterOptions,
}

impl Options {
    /// A flag wins over the variable of a conflicting option, as `--data-dir` does over
    /// `TALLYD_CACHE`.
    pub fn new(matches: &ArgMatches) -> Result<Options> {
        let is_flag = |name| matches.value_source(name) == Some(ValueSource::CommandLine);
        let mut options = Options::from_arg_matches(matches)?;
        if is_flag("data_dir") || is_flag("fsync") {
            ensure!(
                !is_flag("cache"),
                "--data-dir and --fsync cannot be used with --cache or as memcached: a cache \
                 keeps nothing on disk"
            );
            options.cache = false;
        }
        if (is_flag("listen") || is_flag("port")) && !is_flag("unix_socket") {
            options.unix_socket = None;
        }
        if options.cluster.is_on() {
            ensure!(
                !options.cache,
                "a cluster keeps every write on three disks, so it cannot be used with --cache or as memcached"
            );
            ensure!(
                options.fsync() == Some(Fsync::Always),
                "a cluster cannot use --fsync everysec: a node must not forget what it has told the others"
            );
        }
        Ok(options)
    }

    /// `None` for a cache.
    pub fn fsync(&self) -> Option<Fsync> {
        (!self.cache).then_some(match self.fsync {
            FsyncOption::Always => Fsync::Always,
            FsyncOption::Everysec => Fsync::EverySecond,
        })
    }

    /// All but the storage, which is opened only once the options are known to be good.
    pub fn node_config(&self) -> Result<NodeConfig> {
        let (engine, endpoints) = (self.engine_config()?, self.endpoints()?);
        let (users, certificate) = (self.access.users()?, self.access.certificate()?);
        let http = self.access.http(&endpoints, self.cache)?;
        let addresses = endpoints.iter().filter_map(Endpoint::address);
        let addresses = addresses
            .chain(http.addresses.clone())
            .filter(|_| !self.cache);
        let without_users = self.access.without_users(addresses);
        Ok(NodeConfig {
            buckets: self.buckets.clone(),
            settings: self.settings(),
            endpoints,
            http,
            users,
            without_users,
            certificate,
            ..NodeConfig::new(engine)
        })
    }

    fn engine_config(&self) -> Result<Config> {
        let mut config = if self.cache {
            Config::cache()
        } else {
            Config::store()
        };
        config.max_value = self.max_item_size.unwrap_or(config.max_value);
        ensure!(
            (1 << 10..=1 << 30).contains(&config.max_value),
            "-I must be from 1k to 1g"
        );
        if let Some(limit) = self.memory_limit {
            config.memory_limit = limit;
        } else if !self.cache {
            config.memory_limit = memory::default_limit(&config, memory::available());
        }
        if self.disable_evictions {
            config.when_full = WhenFull::Refuse;
        }
        config.flush_enabled = !self.disable_flush_all;
        Ok(config)
    }

    fn settings(&self) -> Settings {
        Settings {
            threads: self.threads.map_or_else(crate::engine::cores, usize::from),
            max_connections: self.conn_limit.get(),
            advertised_port: self.advertise_port.filter(|&port| port != 0),
            advertised_http_port: self.advertise_http_port.filter(|&port| port != 0),
            interfaces: self.unix_socket.is_none().then(|| self.listen.join(",")),
            unix_socket: self.unix_socket.as_ref().map(|p| p.display().to_string()),
            unix_mask: self.unix_mask,
            verbosity: self.verbose,
            ..Settings::default()
        }
    }

    pub fn endpoints(&self) -> Result<Vec<Endpoint>> {
        if let Some(path) = self.unix_socket.clone() {
            let mode = self.unix_mask;
            return Ok(vec![Endpoint::Unix { path, mode }]);
        }
        ensure!(
            self.port != 0,
            "-p 0 turns TCP off, so it needs a Unix socket: give -s PATH"
        );
        let mut addresses = Vec::new();
        for listen in &self.listen {
            let resolved = resolve(listen.trim(), self.port);
            addresses.extend(resolved.with_context(|| format!("cannot listen on {listen:?}"))?);
        }
        addresses.sort();
        addresses.dedup();
        Ok(addresses.into_iter().map(Endpoint::Tcp).collect())
    }
}

fn resolve(listen: &str, port: u16) -> std::io::Result<Vec<SocketAddr>> {
    if let Ok(ip) = listen.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Ok(vec![(ip, port).into()]);
    }
    let every = |port| {
        vec![
            (Ipv4Addr::UNSPECIFIED, port).into(),
            (Ipv6Addr::UNSPECIFIED, port).into(),
        ]
    };
    let mut addresses: Vec<SocketAddr> = match listen.split_once(':') {
        None if listen == EVERY_ADDRESS => every(port),
        None => (listen, port).to_socket_addrs()?.collect(),
        Some((EVERY_ADDRESS, port)) => every(port.parse().map_err(std::io::Error::other)?),
        Some(_) => listen.to_socket_addrs()?.collect(),
    };
    // A name such as localhost has an IPv6 address even in a container that has no IPv6.
    if addresses.iter().any(SocketAddr::is_ipv4) {
        addresses
            .retain(|address| address.is_ipv4() || TcpListener::bind((address.ip(), 0)).is_ok());
    }
    Ok(addresses)
}

/// The variable may hold a count or a switch.
fn verbosity(text: &str) -> Result<u8, &'static str> {
    match &*text.to_ascii_lowercase() {
        "true" | "yes" | "on" => Ok(1),
        "false" | "no" | "off" => Ok(0),
        count => count.parse().map_err(|_| "expected 0, 1 or 2"),
    }
}

fn octal_mode(text: &str) -> Result<u32, &'static str> {
    let mode = u32::from_str_radix(text, 8).ok();
    mode.filter(|&mode| mode <= 0o777)
        .ok_or("expected octal permissions, such as 700 or 0770")
}
