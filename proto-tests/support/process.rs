//! The real binary as a child process.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tempfile::TempDir;

/// A command that runs the binary under test.
pub fn tallyd() -> Command {
    Command::new(env!("CARGO_BIN_EXE_tallyd"))
}

/// A connection whose reads fail rather than hang.
pub fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    stream
}

/// A server on a port of its own, killed when dropped.
pub struct Tallyd {
    pub child: Child,
    pub address: SocketAddr,
    log: Arc<Mutex<String>>,
    /// A working directory of its own, which holds the default data folder.
    scratch: Option<TempDir>,
}

impl Tallyd {
    /// A figure from /proc/PID/status, in MiB.
    #[cfg(target_os = "linux")]
    pub fn mebibytes(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        let kibibytes: u64 = line.split_whitespace().nth(1).unwrap().parse().unwrap();
        kibibytes / 1024
    }

    pub fn start(flags: &[&str]) -> Tallyd {
        Tallyd::start_with(flags, &[])
    }

    pub fn start_with(flags: &[&str], variables: &[(&str, &str)]) -> Tallyd {
        let scratch = TempDir::new().unwrap();
        let mut server = Tallyd::launch(scratch.path(), flags, variables);
        server.scratch = Some(scratch);
        server
    }

    pub fn start_in(working_directory: &Path, flags: &[&str]) -> Tallyd {
        Tallyd::launch(working_directory, flags, &[])
    }

    fn launch(working_directory: &Path, flags: &[&str], variables: &[(&str, &str)]) -> Tallyd {
        let mut command = tallyd();
        command.current_dir(working_directory);
        command.envs(variables.iter().copied());
        Tallyd::spawn(command.args(["-l", "127.0.0.1:0"]).args(flags))
    }

    /// For a command that says where to listen and to keep its data.
    pub fn spawn(command: &mut Command) -> Tallyd {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        let mut lines = stderr.lines().map_while(Result::ok);
        let mut log = String::new();
        let address = loop {
            let line = lines.next();
            let line = line.unwrap_or_else(|| panic!("the server did not start:\n{log}"));
            log += &format!("{line}\n");
            if let Some((_, rest)) = line.split_once("listening on ") {
                break rest.split(' ').next().unwrap().parse().unwrap();
            }
        };
        let log = Arc::new(Mutex::new(log));
        let sink = log.clone();
        std::thread::spawn(move || {
            lines.for_each(|line| *sink.lock().unwrap() += &format!("{line}\n"));
        });
        Tallyd {
            child,
            address,
            log,
            scratch: None,
        }
    }

    pub fn connect(&self) -> TcpStream {
        connect(self.address)
    }

    pub fn http_address(&self) -> SocketAddr {
        let log = self.log();
        let (_, rest) = log.split_once("serving HTTP on ").expect("HTTP is on");
        rest.split(' ').next().unwrap().parse().unwrap()
    }

    /// What the server has logged so far.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }
}

impl Drop for Tallyd {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
