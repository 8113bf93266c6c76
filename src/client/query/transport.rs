//! HTTP for a caller that blocks. Each wait ends at a timeout or, if that is wanted, at Ctrl-C.

use std::error::Error as _;
use std::future::pending;
use std::io::{self, Read};
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE};
use hyper::{Method, Request, StatusCode};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::{self, Client, ResponseFuture};
use hyper_util::rt::TokioExecutor;
use tokio::runtime::{self, Handle};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::error::QueryError;
use crate::client::error::{Error, Fault};
use crate::client::options::ConnectOptions;

/// The server may be closing a connection that has been idle for longer, so it is not used again.
const MAX_IDLE: Duration = Duration::from_secs(1);
/// How much is quoted of an answer that is not JSON.
const MAX_REFUSAL_LEN: u64 = 256;

type Post = Box<dyn Fn(Request<String>) -> ResponseFuture + Send>;

pub struct Call<'a> {
    pub method: Method,
    pub path: &'a str,
    pub json: String,
    /// The server may be silent for this much longer than usual.
    pub time_limit: Duration,
}

pub struct Transport {
    pub options: ConnectOptions,
    send: Post,
    runtime: Handle,
    /// Dropping this ends the thread that drives the runtime.
    _stop: oneshot::Sender<()>,
}

impl Transport {
    pub fn new(options: ConnectOptions) -> Result<Transport, Error> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| options.error(error.into()))?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        // With a thread of its own, an abandoned connection closes while the shell awaits a line.
        std::thread::spawn(move || runtime.block_on(stopped));
        Ok(Transport {
            send: pooled_client(&options),
            options,
            runtime: handle,
            _stop: stop,
        })
    }

    /// Sends a request, and returns the reply's status and its body, which is JSON or JSON Lines.
    pub fn call(
        &self,
        call: Call,
        catches_interrupts: bool,
    ) -> Result<(StatusCode, impl Read + use<>), QueryError> {
        let failed = |fault| QueryError::Server(self.options.error(fault));
        let _in_runtime = self.runtime.enter();
        let interrupts = catches_interrupts.then(|| signal(SignalKind::interrupt()));
        let mut waiter = Waiter {
            options: self.options.clone(),
            runtime: self.runtime.clone(),
            timeout: call.time_limit.saturating_add(self.options.timeout),
            interrupts: interrupts
                .transpose()
                .map_err(|error| failed(error.into()))?,
        };
        let request = self.request(call);
        let request = request.map_err(|error| failed(io::Error::other(error).into()))?;
        let response = waiter.wait((self.send)(request))?;
        let (head, body) = (response.map_err(|error| failed(fault_of(&error)))?).into_parts();
        let body = ReplyBody {
            waiter,
            chunks: Body::new(body).into_data_stream(),
            chunk: Bytes::new(),
        };
        if head.status == StatusCode::UNAUTHORIZED {
            let user = self.options.login.as_ref().map(|login| login.user.clone());
            return Err(failed(
                user.map_or(Fault::LoginRequired, Fault::LoginRefused),
            ));
        }
        let is_json = |kind| kind == "application/json" || kind == "application/x-ndjson";
        if !head.headers.get(CONTENT_TYPE).is_some_and(is_json) {
            let text = io::read_to_string(body.take(MAX_REFUSAL_LEN)).unwrap_or_default();
            let cause = format!("{} {:?}", head.status, text.trim());
            return Err(failed(Fault::NotQueryReply(cause)));
        }
        Ok((head.status, body))
    }

    fn request(&self, call: Call) -> hyper::http::Result<Request<String>> {
        let options = &self.options;
        let scheme = options.tls.as_ref().map_or("http", |_| "https");
        let server = options.servers.address();
        let mut request = Request::builder()
            .method(call.method)
            .uri(format!("{scheme}://{server}{}", call.path))
            .header(CONTENT_TYPE, "application/json");
        if let Some(login) = &options.login {
            let encoded = BASE64_STANDARD.encode(format!("{}:{}", login.user, login.password));
            request = request.header(AUTHORIZATION, format!("Basic {encoded}"));
        }
        request.body(call.json)
    }
}

fn pooled_client(options: &ConnectOptions) -> Post {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(options.timeout));
    tcp.enforce_http(false);
    let mut builder = Client::builder(TokioExecutor::new());
    builder.pool_idle_timeout(MAX_IDLE);
    match &options.tls {
        Some(trust) => {
            let client = builder.build(HttpsConnector::from((tcp, trust.config())));
            Box::new(move |request| client.request(request))
        }
        None => {
            let client = builder.build(tcp);
            Box::new(move |request| client.request(request))
        }
    }
}

/// The client's own message names only the stage that failed, so the innermost cause is used.
fn fault_of(error: &legacy::Error) -> Fault {
    let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
    let cause = io::Error::other(cause.unwrap_or(error).to_string());
    match error.is_connect() {
        true => Fault::Connect(cause),
        false => Fault::Io(cause),
    }
}

/// Waits on behalf of one statement, so a Ctrl-C from before that statement is not seen.
struct Waiter {
    options: ConnectOptions,
    runtime: Handle,
    timeout: Duration,
    interrupts: Option<Signal>,
}

impl Waiter {
    fn wait<T>(&mut self, work: impl Future<Output = T>) -> Result<T, QueryError> {
        let interrupted = async {
            match &mut self.interrupts {
                Some(interrupts) => interrupts.recv().await,
                None => pending().await,
            }
        };
        let timed_out = |_| self.options.error(Fault::Timeout(self.timeout));
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = interrupted => Err(QueryError::Interrupted),
                done = timeout(self.timeout, work) => Ok(done.map_err(timed_out)?),
            }
        })
    }
}

/// An interruption or a timeout comes out of `read` as an error that holds a [`QueryError`].
struct ReplyBody {
    waiter: Waiter,
    chunks: BodyDataStream,
    chunk: Bytes,
}

impl Read for ReplyBody {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let next = self.waiter.wait(self.chunks.next());
            match next.map_err(io::Error::other)? {
                Some(chunk) => self.chunk = chunk.map_err(io::Error::other)?,
                None => return Ok(0),
            }
        }
        (&mut self.chunk).reader().read(buffer)
    }
}
