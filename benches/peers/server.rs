//! A server process: started on its own core, watched from outside, and killed when dropped.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::time::ClockId;
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::contenders::Installed;

const START_TIMEOUT: Duration = Duration::from_secs(10);
const THIS_THREAD: Pid = Pid::from_raw(0);

#[derive(Clone, Copy)]
pub struct Cores {
    pub server: usize,
    pub load: usize,
}

impl Cores {
    /// Defaults to the first and last allowed, since adjacent numbers may be one physical core.
    pub fn choose(server: Option<usize>, load: Option<usize>) -> Result<Self> {
        let set = sched_getaffinity(THIS_THREAD)?;
        let allowed = || (0..CpuSet::count()).filter(|&core| set.is_set(core) == Ok(true));
        let server = server.or_else(|| allowed().find(|&core| Some(core) != load));
        let load = load.or_else(|| allowed().rfind(|&core| Some(core) != server));
        match (server, load) {
            (Some(server), Some(load)) if server != load => Ok(Self { server, load }),
            _ => bail!("the server and the load need a core each"),
        }
    }
}

fn pin_this_thread(core: usize) -> Result<()> {
    let mut set = CpuSet::new();
    set.set(core)
        .and_then(|()| sched_setaffinity(THIS_THREAD, &set))
        .with_context(|| format!("moving to core {core}"))
}

pub struct Server {
    pub address: SocketAddr,
    process: Child,
    scratch: TempDir,
}

impl Server {
    /// Returns once the server accepts connections, with the caller pinned to the load's core.
    pub fn start(contender: &Installed, megabytes: u64, cores: Cores) -> Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        // Under `target`, because the system's temporary folder may be in memory.
        fs::create_dir_all(env!("CARGO_TARGET_TMPDIR"))?;
        let scratch = TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?;
        let data = scratch.path().join("data");
        fs::create_dir(&data)?;
        let log = File::create(scratch.path().join("log"))?;
        let arguments = contender.spec.arguments.split(' ').map(|argument| {
            argument
                .replace("{port}", &address.port().to_string())
                .replace("{megabytes}", &megabytes.to_string())
                .replace("{dir}", &data.to_string_lossy())
        });

        // The child inherits this affinity, and so does every thread that it starts.
        pin_this_thread(cores.server)?;
        let process = Command::new(&contender.program)
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        let mut server = Self {
            address,
            process,
            scratch,
        };
        pin_this_thread(cores.load)?;

        server.wait_until_listening()?;
        let (name, pid) = (contender.name(), server.process.id());
        eprintln!("  {name}: pid {pid} on {address}");
        Ok(server)
    }

    fn wait_until_listening(&mut self) -> Result<()> {
        let started = Instant::now();
        while TcpStream::connect(self.address).is_err() {
            ensure!(
                self.process.try_wait()?.is_none() && started.elapsed() < START_TIMEOUT,
                "the server did not start. Its output:\n{}",
                fs::read_to_string(self.scratch.path().join("log"))?
            );
            thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    /// User and kernel time of all the server's threads so far.
    pub fn cpu_time(&self) -> Result<Duration> {
        let pid = Pid::from_raw(self.process.id().try_into()?);
        Ok(ClockId::pid_cpu_clock_id(pid)?.now()?.into())
    }

    pub fn resident_bytes(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))
            .context("the server has exited")?;
        Ok(kibibytes.trim().parse::<u64>()? * 1024)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // These fail only if the server is already gone.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
