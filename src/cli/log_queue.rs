//! Writes the log on a thread of its own, so that a reader who stops reading stops nothing else.

use std::io::{self, Write};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::telemetry::DROPPED_LOG_LINES;

/// Bytes that may wait for standard error. Further lines are dropped and counted.
const CAPACITY: usize = 1024 * 1024;
/// How long an exit waits for the last lines.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static STATE: Mutex<State> = Mutex::new(State {
    waiting: Vec::new(),
    is_writing: false,
    dropped: 0,
});
static CHANGED: Condvar = Condvar::new();

struct State {
    waiting: Vec<u8>,
    is_writing: bool,
    /// The lines dropped since the log last said so.
    dropped: u64,
}

/// The logger's output. Each write is one whole line.
pub(super) struct LogQueue(());

impl LogQueue {
    /// Starts the writing thread. The queue is flushed when the calling thread ends, which for the
    /// main thread is when the process exits.
    pub fn start() -> io::Result<Self> {
        struct FlushOnExit;
        impl Drop for FlushOnExit {
            fn drop(&mut self) {
                flush();
            }
        }
        thread_local!(static GUARD: FlushOnExit = const { FlushOnExit });
        GUARD.with(|_| {});
        std::thread::Builder::new()
            .name("log".into())
            .spawn(write_lines)?;
        Ok(Self(()))
    }
}

impl Write for LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut state = STATE.lock();
        if state.waiting.len() < CAPACITY {
            state.waiting.extend_from_slice(line);
            CHANGED.notify_all();
        } else {
            state.dropped += 1;
            DROPPED_LOG_LINES.inc();
        }
        Ok(line.len())
    }

    /// The logger calls this after every line, so it must not wait.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Waits, for a bounded time, until every line is written.
pub(super) fn flush() {
    let is_behind = |state: &mut State| state.is_writing || !state.waiting.is_empty();
    CHANGED.wait_while_for(&mut STATE.lock(), is_behind, FLUSH_TIMEOUT);
}

fn write_lines() {
    loop {
        let (lines, dropped) = {
            let mut state = STATE.lock();
            state.is_writing = false;
            CHANGED.notify_all();
            CHANGED.wait_while(&mut state, |state| state.waiting.is_empty());
            state.is_writing = true;
            (
                std::mem::take(&mut state.waiting),
                std::mem::take(&mut state.dropped),
            )
        };
        if dropped > 0 {
            log::warn!("{dropped} log lines were dropped, because standard error was not read");
        }
        // A failure to write the log has nowhere to be reported.
        let _ = io::stderr().write_all(&lines);
    }
}
