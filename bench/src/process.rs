//! Child processes, pinned to a core, and what the kernel knows of their CPU time and memory.

use std::{
    fs,
    os::fd::OwnedFd,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    sys::signal::{Signal, kill},
    time::{ClockId, clock_getcpuclockid},
    unistd::Pid,
};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    net::unix::pipe,
    time::sleep,
};

const THIS_THREAD: Pid = Pid::from_raw(0);

#[derive(Clone, Copy)]
pub struct Core(usize);

impl Core {
    /// The first and the last of those we may use, which are the least likely to be two threads
    /// of one physical core.
    pub fn pair() -> Result<(Self, Self)> {
        let allowed = sched_getaffinity(THIS_THREAD)?;
        let mut cores = (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true));
        let pair = cores.next().zip(cores.next_back());
        let (first, last) = pair.context("measuring needs two cores")?;
        Ok((Self(first), Self(last)))
    }

    pub fn pin_this_thread(self) -> Result<()> {
        let mut only = CpuSet::new();
        only.set(self.0)?;
        Ok(sched_setaffinity(THIS_THREAD, &only)?)
    }
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    clock: ClockId,
    output: Lines<BufReader<pipe::Receiver>>,
}

impl Process {
    pub fn spawn(command: &mut Command, core: Core) -> Result<Self> {
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        // A child inherits its core from the thread that starts it.
        let spawn = || {
            core.pin_this_thread()?;
            let started = command.spawn();
            started.with_context(|| format!("starting {:?}", command.get_program()))
        };
        let mut child = thread::scope(|scope| scope.spawn(spawn).join()).expect("spawning")?;

        let stdout = OwnedFd::from(child.stdout.take().expect("it is piped"));
        Ok(Self {
            clock: clock_getcpuclockid(Pid::from_raw(child.id().try_into()?))?,
            output: BufReader::new(pipe::Receiver::from_owned_fd(stdout)?).lines(),
            child,
        })
    }

    /// Waits for a line of output that holds `marker`, and gives what follows it.
    pub async fn announcement(&mut self, marker: &str) -> Result<String> {
        while let Some(line) = self.output.next_line().await? {
            if let Some((_, rest)) = line.split_once(marker) {
                return Ok(rest.into());
            }
        }
        bail!("a server ended without printing {marker:?}")
    }

    pub fn terminate(&self) -> Result<()> {
        Ok(kill(
            Pid::from_raw(self.child.id().try_into()?),
            Signal::SIGTERM,
        )?)
    }

    pub async fn exited(&mut self) -> Result<()> {
        while self.child.try_wait()?.is_none() {
            sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    /// User and kernel time of all its threads, past and present.
    pub fn cpu(&self) -> Result<Duration> {
        Ok(self.clock.now()?.into())
    }

    /// The CPU time of each living thread, the main one first.
    pub fn cpu_by_thread(&self) -> Result<Vec<Duration>> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id()))?;
        threads
            .map(|thread| {
                let stats = fs::read_to_string(thread?.path().join("schedstat"))?;
                let nanos = stats.split(' ').next().unwrap_or_default().parse()?;
                Ok(Duration::from_nanos(nanos))
            })
            .collect()
    }

    /// Resident memory, in KiB.
    pub fn rss(&self) -> Result<f64> {
        self.status("VmRSS:")
    }

    /// The most that has ever been resident, in KiB.
    pub fn peak_rss(&self) -> Result<f64> {
        self.status("VmHWM:")
    }

    fn status(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let value = status.lines().find_map(|line| line.strip_prefix(field));
        let value = value.context("the server has ended")?;
        Ok(value.trim_end_matches("kB").trim().parse()?)
    }

    /// Waits until the process is all but idle, so that work it put off is counted where it
    /// belongs.
    pub async fn settle(&self) -> Result<()> {
        const STEP: Duration = Duration::from_millis(50);
        for _ in 0..600 {
            let before = self.cpu()?;
            sleep(STEP).await;
            if self.cpu()? - before < STEP / 20 {
                return Ok(());
            }
        }
        bail!("the server stays busy with nothing to do")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the process has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// What a piece of work cost.
pub struct Cost {
    cpu: Duration,
    pub elapsed: Duration,
    /// How much of the elapsed time the core was at work.
    pub percent_busy: f64,
}

impl Cost {
    /// Runs `work`, and adds up the CPU time of `processes` from idle to idle.
    pub async fn of<T>(
        processes: &[&Process],
        work: impl Future<Output = Result<T>>,
    ) -> Result<(Self, T)> {
        let cpu = || -> Result<Duration> { processes.iter().map(|process| process.cpu()).sum() };
        let settled_cpu = async || {
            for process in processes {
                process.settle().await?;
            }
            cpu()
        };
        let before = settled_cpu().await?;
        let started = Instant::now();
        let outcome = work.await?;
        let elapsed = started.elapsed();
        let cost = Self {
            elapsed,
            percent_busy: 100.0 * (cpu()? - before).div_duration_f64(elapsed),
            cpu: settled_cpu().await? - before,
        };
        Ok((cost, outcome))
    }

    pub fn micros_each(&self, count: usize) -> f64 {
        self.cpu.as_secs_f64() * 1e6 / count as f64
    }
}
