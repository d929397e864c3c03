//! The two kinds of stream, as hub code holds them.

use std::cell::Cell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use bytestring::ByteString;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Shared;
use crate::delivery::peer::Peer;
use crate::hub::HubError;
use crate::signalr::{Layout, write};

/// One run of a stream method.
pub(super) struct Run {
    pub shared: Rc<Shared>,
    pub peer: Arc<Peer>,
    pub layout: Layout,
    pub max_depth: usize,
    pub max_item_size: usize,
    /// The id of the call, if the client wants a completion.
    pub id: Option<ByteString>,
    /// The ids whose arrivals it has claimed.
    pub claimed: Vec<String>,
    pub has_ended: Cell<bool>,
}

impl Run {
    /// Also wakes any task that the method has spawned and that still holds a stream.
    pub fn end(&self) {
        self.has_ended.set(true);
        let mut arrivals = self.shared.arrivals.borrow_mut();
        self.claimed.iter().for_each(|id| arrivals.release(id));
        self.shared.arrived.notify_waiters();
        self.shared.has_room.notify_waiters();
    }

    fn check_running(&self) -> Result<(), HubError> {
        match self.has_ended.get() {
            true => Err(HubError::new("The stream has ended.")),
            false => Ok(()),
        }
    }
}

/// The items that a [stream method](crate::Methods::add_stream) sends to its client. The stream
/// ends when the method returns.
pub struct Download<T: ?Sized> {
    pub(super) run: Rc<Run>,
    pub(super) items: PhantomData<fn(&T)>,
}

impl<T: Serialize + ?Sized> Download<T> {
    /// Sends an item, once the client has read enough of what was sent before.
    ///
    /// # Errors
    ///
    /// If the item cannot be encoded or is over half of `--max-outbound-queue`, or the method has
    /// ended.
    pub async fn send(&self, item: &T) -> Result<(), HubError> {
        let Run {
            peer, layout, id, ..
        } = &*self.run;
        while !self.run.has_ended.get() && !peer.has_room_for_items() {
            self.run.shared.has_room.notified().await;
        }
        self.run.check_running()?;
        let id = id.as_deref().unwrap_or_default();
        let message = write::item(peer.protocol, *layout, id, item).map_err(HubError::internal)?;
        if message.len() > self.run.max_item_size {
            let size = message.len();
            return Err(HubError::internal(format_args!(
                "a stream's item has {size} bytes, which is over half of --max-outbound-queue"
            )));
        }
        peer.reply(message);
        Ok(())
    }
}

/// The items that a client sends to a [stream method](crate::Methods::add_stream).
pub struct Upload<T> {
    pub(super) run: Rc<Run>,
    pub(super) id: String,
    pub(super) items: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Upload<T> {
    /// The next item, or `None` once the client has completed the stream. Cancelling the wait
    /// loses no item.
    ///
    /// # Errors
    ///
    /// If the client ends the stream with an error, an item is not a `T`, or the connection or the
    /// method has ended.
    pub async fn next(&mut self) -> Result<Option<T>, HubError> {
        let Run {
            shared,
            peer,
            max_depth,
            ..
        } = &*self.run;
        let item = loop {
            self.run.check_running()?;
            let taken = shared.arrivals.borrow_mut().take(&self.id);
            match taken {
                Some(item) => break item,
                None if peer.retired().is_some() => return Err(HubError::retired()),
                None => shared.arrived.notified().await,
            }
        };
        // The session may have stopped reading for want of room, and this may be another task.
        peer.wake_session();
        let item = item
            .map_err(|error| HubError::new(format!("The client's stream failed: {error:.200}")))?;
        let item = item.map(|item| item.decode_nested(*max_depth)).transpose();
        item.map_err(|error| HubError::new(format!("A stream item cannot be read: {error}")))
    }
}
