//! The flags of `tallyd ingest`.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use encoding_rs::{Encoding, UTF_8};
use jiff::tz::TimeZone;
use strum::VariantNames;

use crate::cli::options::connect::BucketArgs;
use crate::cli::options::duration::parse_duration;
use crate::events::files::{Input, STDIN};
use crate::events::input::{Format, Options, TypeSource};
use crate::model::event_key::EventType;
use crate::model::log_time::{TimeFormat, parse_zone};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("keeps_places").multiple(true)))]
pub struct Args {
    /// Plain, or compressed with gzip or zstd; `-` is standard input
    #[arg(value_name = "FILE", default_value = STDIN)]
    pub files: Vec<PathBuf>,

    /// How records are written [default: csv for a .csv or .tsv file, and otherwise json]
    #[arg(long, value_parser = PossibleValuesParser::new(Format::VARIANTS).try_map(|name| name.parse::<Format>()))]
    format: Option<Format>,

    /// Give every event this type
    #[arg(long = "type", value_name = "NAME", conflicts_with = "type_field")]
    event_type: Option<EventType>,

    /// The field that holds the type; may be a dotted path [default: type, or what suits the format]
    #[arg(long, value_name = "FIELD")]
    type_field: Option<String>,

    /// The field that holds the time; may be a dotted path [default: the line's own time in syslog
    /// and access logs, and otherwise now]
    #[arg(long, value_name = "FIELD")]
    time_field: Option<String>,

    /// How times are written, in strftime's notation: '%d/%m/%Y %H:%M' [default: any common form]
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<TimeFormat>,

    /// The zone of times that have no offset: Europe/Berlin, +02:00 or local
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = parse_zone, allow_hyphen_values = true)]
    timezone: TimeZone,

    /// The encoding of text that has no byte order mark, such as windows-1252
    #[arg(long, value_name = "NAME", default_value = "utf-8", value_parser = encoding)]
    encoding: &'static Encoding,

    /// Store a line that does not parse as an event of the type `unparsed`, in its neighbours' hour
    #[arg(long)]
    keep_unparsed: bool,

    /// Expire events this long after they are stored, such as 12h or 30d [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub ttl: Option<Duration>,

    /// Go on reading the files as they grow and are rotated, starting from their saved places
    #[arg(short, long, group = "keeps_places")]
    pub follow: bool,

    /// Store only what earlier runs with --resume or --follow have not
    #[arg(long, group = "keeps_places")]
    resume: bool,

    /// Where places are saved [default: $XDG_STATE_HOME/tallyd, or ~/.local/state/tallyd]
    #[arg(long, env = "TALLYD_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,

    /// How long to wait for a server that has failed [default: 5m, or without end for --follow and pipes]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    retry_for: Option<Duration>,

    #[command(flatten)]
    pub connect: BucketArgs,
}

impl Args {
    pub fn keeps_places(&self) -> bool {
        self.follow || self.resume
    }

    pub fn inputs(&self) -> anyhow::Result<Vec<Input>> {
        self.files.iter().map(|path| self.input(path)).collect()
    }

    fn input(&self, path: &Path) -> anyhow::Result<Input> {
        ensure!(
            path != Path::new(STDIN) || !self.keeps_places(),
            "--follow and --resume need a file's name; a pipe is followed without them"
        );
        let format = self.format.unwrap_or_else(|| Format::by_name(path));
        let mut time_field = self.time_field.clone();
        if self.time_format.is_some() && time_field.is_none() {
            let has_own_time = matches!(format, Format::Syslog | Format::Access | Format::Text);
            ensure!(
                has_own_time,
                "--time-format needs --time-field, to name the field with the time"
            );
            time_field = Some("time".into());
        }
        let fixed_type = self.event_type.clone().map(TypeSource::Fixed);
        Ok(Input {
            path: path.into(),
            encoding: Some(self.encoding).filter(|&encoding| encoding != UTF_8),
            options: Options {
                format,
                type_source: fixed_type.or(self.type_field.clone().map(TypeSource::Field)),
                time_field,
                time_format: self.time_format.clone(),
                zone: self.timezone.clone(),
                keeps_unparsed: self.keep_unparsed,
            },
        })
    }

    pub fn state_dir(&self) -> anyhow::Result<PathBuf> {
        let stated = env::var_os("XDG_STATE_HOME").map(PathBuf::from);
        let usual = || Some(env::home_dir()?.join(".local/state"));
        let base = stated.filter(|path| path.is_absolute()).or_else(usual);
        (self.state_dir.clone())
            .or(base.map(|base| base.join("tallyd")))
            .context("there is no home folder to save places in; give --state-dir")
    }

    /// A file can be read again later, but a pipe's text and a log that rotates cannot.
    pub fn patience(&self) -> Duration {
        let is_live = |path: &PathBuf| {
            path == Path::new(STDIN) || path.metadata().is_ok_and(|found| !found.is_file())
        };
        self.retry_for
            .unwrap_or(match self.follow || self.files.iter().any(is_live) {
                true => Duration::MAX,
                false => Duration::from_secs(300),
            })
    }
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("expected an encoding such as utf-8, utf-16le, windows-1252 or shift_jis")
}
