//! A server process: started on its own core, watched from outside, and killed when dropped.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::signal::{Signal, kill};
use nix::time::ClockId;
use nix::unistd::Pid;
use procfs::process::{Process, Stat, all_processes};
use tempfile::TempDir;

use crate::contenders::Installed;
use crate::dialect::Dialect;

/// Long enough for any recovery or log rewrite; it only prevents a hang.
const PATIENCE: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const THIS_THREAD: Pid = Pid::from_raw(0);

#[derive(Clone, Copy)]
pub struct Cores {
    pub server: usize,
    pub load: usize,
    /// Whether the server and the load may each use both.
    is_shared: bool,
}

impl Cores {
    /// Defaults to the first and last allowed, since adjacent numbers may be one physical core.
    pub fn choose(server: Option<usize>, load: Option<usize>) -> Result<Self> {
        let set = sched_getaffinity(THIS_THREAD)?;
        let allowed = || (0..CpuSet::count()).filter(|&core| set.is_set(core) == Ok(true));
        let server = server.or_else(|| allowed().find(|&core| Some(core) != load));
        let load = load.or_else(|| allowed().rfind(|&core| Some(core) != server));
        match (server, load) {
            (Some(server), Some(load)) if server != load => Ok(Self {
                server,
                load,
                is_shared: false,
            }),
            _ => bail!("the server and the load need a core each"),
        }
    }

    pub fn shared(self) -> Self {
        let is_shared = true;
        Self { is_shared, ..self }
    }

    fn pin_this_thread(self, core: usize) -> Result<()> {
        let mut set = CpuSet::new();
        for allowed in [self.server, self.load] {
            if allowed == core || self.is_shared {
                set.set(allowed)?;
            }
        }
        sched_setaffinity(THIS_THREAD, &set).with_context(|| format!("moving to core {core}"))
    }
}

/// Under `target`, because the system's temporary folder may be in memory.
pub fn scratch_folder() -> Result<TempDir> {
    fs::create_dir_all(env!("CARGO_TARGET_TMPDIR"))?;
    Ok(TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?)
}

pub struct Server {
    pub address: SocketAddr,
    pub http_address: SocketAddr,
    dialect: Dialect,
    cores: Cores,
    command: Command,
    process: Child,
    scratch: TempDir,
}

impl Server {
    /// Returns once the server answers, with the caller pinned to the load's core.
    pub fn start(contender: &Installed, megabytes: u64, cores: Cores) -> Result<Self> {
        let mut server = Self::launch(contender, megabytes, cores, |_| ())?;
        server.wait_until_answering()?;
        Ok(server)
    }

    /// Returns at once, as a node of a cluster answers only once its peers are there.
    pub fn launch(
        contender: &Installed,
        megabytes: u64,
        cores: Cores,
        adjust: impl FnOnce(&mut Command),
    ) -> Result<Self> {
        let (address, http_address) = free_addresses()?;
        let scratch = scratch_folder()?;
        let data = scratch.path().join("data");
        fs::create_dir(&data)?;
        let log = File::create(scratch.path().join("log"))?;
        let arguments = contender.spec.arguments.split(' ').map(|argument| {
            argument
                .replace("{port}", &address.port().to_string())
                .replace("{http}", &http_address.port().to_string())
                .replace("{megabytes}", &megabytes.to_string())
                .replace("{dir}", &data.to_string_lossy())
        });

        let mut command = Command::new(&contender.program);
        command.args(arguments).stdin(Stdio::null());
        command.stdout(log.try_clone()?).stderr(log);
        adjust(&mut command);

        let server = Self {
            address,
            http_address,
            dialect: contender.spec.dialect,
            cores,
            process: spawn(&mut command, cores)?,
            command,
            scratch,
        };
        eprintln!("  {}: pid {} on {address}", contender.name(), server.pid());
        Ok(server)
    }

    /// Returns the time from the new process's start to its first answer.
    pub fn kill_and_restart(&mut self) -> Result<Duration> {
        self.kill()?;
        let started = Instant::now();
        self.process = spawn(&mut self.command, self.cores)?;
        self.wait_until_answering()?;
        Ok(started.elapsed())
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(self.pid(), signal)?)
    }

    fn kill(&mut self) -> Result<()> {
        if self.process.try_wait()?.is_none() {
            // Stopped, it can neither fork another child nor reap one.
            kill(self.pid(), Signal::SIGSTOP)?;
            for child in self.children()? {
                kill(Pid::from_raw(child.pid), Signal::SIGKILL)?;
            }
            self.process.kill()?;
            self.process.wait()?;
        }
        Ok(())
    }

    pub fn wait_until_answering(&mut self) -> Result<()> {
        let started = Instant::now();
        while !self.answers().unwrap_or(false) {
            ensure!(
                self.process.try_wait()?.is_none() && started.elapsed() < PATIENCE,
                "the server did not start. Its output:\n{}",
                fs::read_to_string(self.scratch.path().join("log"))?
            );
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// An open port is not enough: Valkey listens while it loads, and refuses commands.
    fn answers(&self) -> io::Result<bool> {
        let (request, expected) = self.dialect.probe();
        Ok(self.ask(request)? == expected)
    }

    /// The first line of the reply.
    pub fn ask(&self, request: &str) -> io::Result<String> {
        let mut socket = TcpStream::connect(self.address)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.write_all(request.as_bytes())?;
        let mut reply = String::new();
        BufReader::new(socket).read_line(&mut reply)?;
        Ok(reply)
    }

    /// Lets a forked rewrite of the log finish, so that it does not slow what is measured next.
    pub fn wait_for_children(&self) -> Result<()> {
        let started = Instant::now();
        while !self.children()?.is_empty() {
            ensure!(started.elapsed() < PATIENCE, "a forked child never ended");
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// User and kernel time so far of all the server's threads, and of the children it forked.
    pub fn cpu_time(&self) -> Result<Duration> {
        let own: Duration = ClockId::pid_cpu_clock_id(self.pid())?.now()?.into();
        let ticks = self.ticks_of_children()?;
        Ok(own + Duration::from_secs(ticks) / u32::try_from(procfs::ticks_per_second())?)
    }

    fn ticks_of_children(&self) -> Result<u64> {
        let of_reaped = || -> Result<u64> {
            let stat = self.watch()?.stat()?;
            Ok((stat.cutime + stat.cstime).try_into()?)
        };
        loop {
            let reaped = of_reaped()?;
            let running: u64 = self.children()?.iter().map(|c| c.utime + c.stime).sum();
            // A child reaped in between would be in neither figure.
            if of_reaped()? == reaped {
                return Ok(reaped + running);
            }
        }
    }

    fn children(&self) -> Result<Vec<Stat>> {
        let all = all_processes()?.filter_map(|process| process.ok()?.stat().ok());
        Ok(all
            .filter(|stat| stat.ppid == self.pid().as_raw())
            .collect())
    }

    pub fn resident_bytes(&self) -> Result<u64> {
        let kibibytes = self.watch()?.status()?.vmrss;
        Ok(kibibytes.context("the server has exited")? * 1024)
    }

    pub fn peak_resident_bytes(&self) -> Result<u64> {
        let kibibytes = self.watch()?.status()?.vmhwm;
        Ok(kibibytes.context("the server has exited")? * 1024)
    }

    /// What it has sent to the storage device.
    pub fn bytes_written(&self) -> Result<u64> {
        Ok(self.watch()?.io()?.write_bytes)
    }

    pub fn data_folder(&self) -> PathBuf {
        self.scratch.path().join("data")
    }

    fn watch(&self) -> Result<Process> {
        Ok(Process::new(self.pid().as_raw())?)
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().cast_signed())
    }
}

/// What a load is sent to: one server, or several.
pub trait Target {
    fn address_for(&self, connection: usize) -> SocketAddr;

    fn total_cpu_time(&self) -> Result<Duration>;
}

impl Target for Server {
    fn address_for(&self, _: usize) -> SocketAddr {
        self.address
    }

    fn total_cpu_time(&self) -> Result<Duration> {
        self.cpu_time()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // This fails only if the server is already gone.
        let _ = self.kill();
    }
}

pub fn free_addresses() -> Result<(SocketAddr, SocketAddr)> {
    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let (first, second) = (bind()?, bind()?);
    Ok((first.local_addr()?, second.local_addr()?))
}

/// Starts `command` on the server's core, and leaves the caller on the load's.
pub fn spawn(command: &mut Command, cores: Cores) -> Result<Child> {
    // The child inherits this affinity, and so does every thread or process that it starts.
    cores.pin_this_thread(cores.server)?;
    let process = command.spawn()?;
    cores.pin_this_thread(cores.load)?;
    Ok(process)
}
