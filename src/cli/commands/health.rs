//! `tallyd health`: whether a server answers on its data port.
//!
//! A container's health check cannot see the server's flags in its own arguments. So unless it is
//! given a server, this reads them from the container's first process.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ArgMatches;
use clap::parser::ValueSource;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, SignatureScheme, StreamOwned};

use crate::cli::options::Options;
use crate::cli::options::connect::ConnectArgs;
use crate::cli::program::{TALLYD, is_own_name};
use crate::client::{BinaryClient, Fault, tls};
use crate::node::Endpoint;

/// Less than the five seconds that the image's health check allows, so that the cause is shown.
const OWN_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_ANSWER_LEN: u64 = 256;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    connect: ConnectArgs,
}

/// `server_options` gives the options of the server that a command line starts, if it starts one.
pub fn run(
    args: Args,
    matches: &ArgMatches,
    server_options: fn(Vec<OsString>) -> Result<Option<Options>>,
) -> Result<ExitCode> {
    let is_given = |name| matches.value_source(name) > Some(ValueSource::DefaultValue);
    match first_process() {
        Some(words) if !is_given("server") => ask_own(server_options(words)?)?,
        _ if ["server", "tls", "tls_ca"].into_iter().any(is_given) => ask_named(&args.connect)?,
        _ => ask_own(server_options(vec![TALLYD.into()])?)?,
    }
    println!("healthy");
    Ok(ExitCode::SUCCESS)
}

fn ask_named(connect: &ConnectArgs) -> Result<()> {
    match BinaryClient::connect(&connect.options()?)?.server_time() {
        // Asking for a login is an answer too.
        Err(error) if !matches!(error.fault, Fault::LoginRequired) => Err(error.into()),
        _ => Ok(()),
    }
}

/// The command line of process 1 from our name on, since `docker run --init` puts words before it.
fn first_process() -> Option<Vec<OsString>> {
    let line = fs::read("/proc/1/cmdline").ok()?;
    let words = line.strip_suffix(b"\0")?.split(|&byte| byte == 0);
    let words = words.map(|word| OsStr::from_bytes(word).to_owned());
    let ours: Vec<_> = words.skip_while(|word| !is_own_name(word)).collect();
    (!ours.is_empty()).then_some(ours)
}

fn ask_own(options: Option<Options>) -> Result<()> {
    let options = options.context("this container runs no server; give --server")?;
    let uses_tls = options.access.tls_cert.is_some();
    let endpoints = options.endpoints()?;
    let endpoint = endpoints.first().context("the server has no address")?;
    ask_endpoint(endpoint, uses_tls).with_context(|| endpoint.to_string())
}

fn ask_endpoint(endpoint: &Endpoint, uses_tls: bool) -> Result<()> {
    match endpoint {
        Endpoint::Tcp(address) => {
            let stream = TcpStream::connect_timeout(&reachable(*address), OWN_TIMEOUT)?;
            stream.set_read_timeout(Some(OWN_TIMEOUT))?;
            ask_stream(stream, uses_tls)
        }
        Endpoint::Unix { path, .. } => {
            let stream = UnixStream::connect(path)?;
            stream.set_read_timeout(Some(OWN_TIMEOUT))?;
            ask_stream(stream, uses_tls)
        }
    }
}

fn reachable(listening: SocketAddr) -> SocketAddr {
    match listening {
        _ if !listening.ip().is_unspecified() => listening,
        SocketAddr::V4(any) => (Ipv4Addr::LOCALHOST, any.port()).into(),
        SocketAddr::V6(any) => (Ipv6Addr::LOCALHOST, any.port()).into(),
    }
}

fn ask_stream(stream: impl Read + Write, uses_tls: bool) -> Result<()> {
    if !uses_tls {
        return ask_version(stream);
    }
    let provider = tls::provider();
    let schemes = provider
        .signature_verification_algorithms
        .supported_schemes();
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(AnyCertificate(schemes)))
        .with_no_client_auth();
    let tls = ClientConnection::new(Arc::new(config), "localhost".try_into()?)?;
    ask_version(StreamOwned::new(tls, stream))
}

/// `version` needs no login.
fn ask_version(mut stream: impl Read + Write) -> Result<()> {
    let mut answer = String::new();
    stream.write_all(b"version\r\n")?;
    let mut reader = BufReader::new(stream.take(MAX_ANSWER_LEN));
    reader.read_line(&mut answer).context("no answer")?;
    ensure!(answer.starts_with("VERSION "), "it answered {answer:?}");
    Ok(())
}

/// Our own server's certificate names the host as others know it, and may be from a private
/// authority. Nothing secret is sent to it and no data is taken from it.
#[derive(Debug)]
struct AnyCertificate(Vec<SignatureScheme>);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.clone()
    }
}
