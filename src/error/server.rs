//! Why a server could not start.

use std::error::Error;
use std::fmt;
use std::panic::AssertUnwindSafe;

/// Why a server could not start. The text names the cause, and what to change.
pub struct ServerError {
    kind: ServerErrorKind,
    text: String,
    // A source is only ever read, so a panic leaves it whole.
    source: AssertUnwindSafe<Option<Box<dyn Error + Send + Sync>>>,
}

/// What a [`ServerError`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ServerErrorKind {
    /// A setting is wrong, or two hubs collide.
    Config,
    /// There is no usable key to check tokens with.
    Keys,
    /// An address cannot be bound. The source is an [`std::io::Error`].
    Listen,
    /// The cluster's Redis refused this node.
    Cluster,
    /// The operating system refused a thread, a socket or a signal handler. The source is an
    /// [`std::io::Error`].
    System,
}

impl ServerError {
    /// A mistake in the settings.
    pub(crate) fn new(text: impl fmt::Display) -> Self {
        Self {
            kind: ServerErrorKind::Config,
            text: text.to_string(),
            source: AssertUnwindSafe(None),
        }
    }

    pub(crate) fn system(error: std::io::Error) -> Self {
        Self::new(&error).caused_by(ServerErrorKind::System, error)
    }

    pub(crate) fn caused_by(
        self,
        kind: ServerErrorKind,
        source: impl Error + Send + Sync + 'static,
    ) -> Self {
        Self {
            kind,
            source: AssertUnwindSafe(Some(Box::new(source))),
            ..self
        }
    }

    /// What the error is about.
    pub fn kind(&self) -> ServerErrorKind {
        self.kind
    }
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// The same as `Display`, since this is what a `main` that returns the error prints.
impl fmt::Debug for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Error for ServerError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}
