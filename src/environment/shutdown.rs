//! How far a server has come in stopping. The supervisor moves it on, and everyone may read it.

use std::sync::OnceLock;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Default)]
pub(crate) struct Shutdown {
    /// When the drain times out. It is set when the drain begins.
    pub deadline: OnceLock<Instant>,
    /// Cancelled when the drain begins.
    pub begun: CancellationToken,
    /// The work in progress, which a drain waits for.
    pub work: TaskTracker,
    /// The server's own calls to entities. Closed while a drain waits for nothing else.
    pub calls: TaskTracker,
    /// Cancelled when the drain is over and the process may exit.
    pub finished: CancellationToken,
}

impl Shutdown {
    pub fn is_draining(&self) -> bool {
        self.deadline.get().is_some()
    }
}
