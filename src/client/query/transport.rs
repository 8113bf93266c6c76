//! One HTTP connection, driven only while its caller waits.

use std::future::pending;
use std::io::{self, Read};
use std::time::{Duration, Instant};

use axum::body::{Body, BodyDataStream};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::{self, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::QueryError;
use crate::client::{ConnectOptions, Error, Fault};

/// A connection that has been idle for longer may be closing, so it is not used again.
const MAX_IDLE: Duration = Duration::from_secs(1);
const MAX_REFUSAL_LEN: u64 = 256;

pub struct Transport {
    pub options: ConnectOptions,
    pub catches_interrupts: bool,
    runtime: Runtime,
    link: Option<Link>,
    last_used: Instant,
    interrupts: Option<Signal>,
}

struct Link {
    sender: SendRequest<String>,
    driver: JoinHandle<hyper::Result<()>>,
}

/// A reply's body. An interruption or a timeout is an error that holds a [`QueryError`].
pub struct Incoming<'a> {
    transport: &'a mut Transport,
    patience: Duration,
    chunks: BodyDataStream,
    chunk: Bytes,
}

impl Transport {
    pub fn new(options: ConnectOptions) -> Result<Transport, Error> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        Ok(Transport {
            runtime: runtime.map_err(|error| options.error(error.into()))?,
            options,
            catches_interrupts: false,
            link: None,
            last_used: Instant::now(),
            interrupts: None,
        })
    }

    pub fn post(&mut self, json: String, time_limit: Duration) -> Result<Incoming<'_>, QueryError> {
        let options = self.options.clone();
        let failed = |fault| QueryError::Server(options.error(fault));
        let mut request = Request::post("/query/service")
            .header(HOST, &options.server)
            .header(CONTENT_TYPE, "application/json");
        if let Some(login) = &options.login {
            let encoded = BASE64_STANDARD.encode(format!("{}:{}", login.user, login.password));
            request = request.header(AUTHORIZATION, format!("Basic {encoded}"));
        }
        let request = request.body(json).map_err(|error| failed(broken(error)))?;
        let mut link = self.prepare().map_err(failed)?;
        let patience = time_limit.saturating_add(options.timeout);
        let response = self.wait(patience, async {
            link.sender.ready().await?;
            link.sender.send_request(request).await
        });
        self.link = Some(link);
        let (head, body) = response?
            .map_err(|error| failed(broken(error)))?
            .into_parts();
        let body = Incoming {
            transport: self,
            patience,
            chunks: Body::new(body).into_data_stream(),
            chunk: Bytes::new(),
        };
        if head.status == StatusCode::UNAUTHORIZED {
            let user = options.login.as_ref().map(|login| login.user.clone());
            return Err(failed(
                user.map_or(Fault::LoginRequired, Fault::LoginRefused),
            ));
        }
        if (head.headers.get(CONTENT_TYPE)).is_none_or(|kind| kind != "application/json") {
            let text = io::read_to_string(body.take(MAX_REFUSAL_LEN)).unwrap_or_default();
            let cause = format!("{} {:?}", head.status, text.trim());
            return Err(failed(Fault::NotQueryReply(cause)));
        }
        Ok(body)
    }

    pub fn hang_up(&mut self) {
        if let Some(link) = self.link.take() {
            link.driver.abort();
            let _ = self.runtime.block_on(link.driver);
        }
    }

    fn prepare(&mut self) -> Result<Link, Fault> {
        if (self.link.as_ref()).is_some_and(|link| link.sender.is_closed())
            || self.last_used.elapsed() > MAX_IDLE
        {
            self.hang_up();
        }
        let link = self.link.take();
        let (link, interrupts) = self.runtime.block_on(async {
            let link = match link {
                Some(link) => link,
                None => timeout(self.options.timeout, Link::open(&self.options))
                    .await
                    .map_err(|_| Fault::Timeout(self.options.timeout))??,
            };
            // Lets a Ctrl-C from before this statement pass unheard.
            tokio::task::yield_now().await;
            let interrupts = self
                .catches_interrupts
                .then(|| signal(SignalKind::interrupt()));
            Ok::<_, Fault>((link, interrupts.transpose()?))
        })?;
        self.interrupts = interrupts;
        Ok(link)
    }

    fn wait<T>(
        &mut self,
        patience: Duration,
        work: impl Future<Output = T>,
    ) -> Result<T, QueryError> {
        let interrupted = async {
            match &mut self.interrupts {
                Some(interrupts) => interrupts.recv().await,
                None => pending().await,
            }
        };
        let outcome = self.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = interrupted => Err(QueryError::Interrupted),
                done = timeout(patience, work) => {
                    done.map_err(|_| self.options.error(Fault::Timeout(patience)).into())
                }
            }
        });
        self.last_used = Instant::now();
        outcome
    }
}

impl Link {
    async fn open(options: &ConnectOptions) -> Result<Link, Fault> {
        let stream = (TcpStream::connect(&options.server).await).map_err(Fault::Connect)?;
        stream.set_nodelay(true)?;
        match &options.tls {
            None => Link::over(stream).await,
            Some(trust) => {
                let secured = trust.secure(&options.server, stream).await;
                Link::over(secured.map_err(Fault::Handshake)?).await
            }
        }
    }

    async fn over(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Link, Fault> {
        let (sender, connection) = http1::handshake(TokioIo::new(stream))
            .await
            .map_err(broken)?;
        let driver = tokio::spawn(connection);
        Ok(Link { sender, driver })
    }
}

impl Incoming<'_> {
    pub fn options(&self) -> &ConnectOptions {
        &self.transport.options
    }
}

impl Read for Incoming<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let next = self.transport.wait(self.patience, self.chunks.next());
            match next.map_err(io::Error::other)? {
                Some(chunk) => self.chunk = chunk.map_err(io::Error::other)?,
                None => return Ok(0),
            }
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

fn broken(error: impl std::error::Error + Send + Sync + 'static) -> Fault {
    Fault::Io(io::Error::other(error))
}
