//! Streams to and from a client. Their methods run beside the connection's calls, in its task.
//!
//! `method` binds a method's parameters, `ends` holds the two types that hub code gets, and
//! `arrivals` buffers what the client sends for them.

mod arrivals;
mod ends;
mod method;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Context;

use futures_util::future::LocalBoxFuture;
use tokio::sync::Notify;

pub(crate) use self::arrivals::Arrival;
use self::arrivals::Arrivals;
pub use self::ends::{Download, Upload};
pub use self::method::StreamMethod;
pub(super) use self::method::{StreamBinder, start};
use crate::delivery::peer::Peer;

/// One connection's streams. It is made when the connection first needs it.
#[derive(Default)]
pub(crate) struct Streams {
    /// Each is one method's whole run, which ends by sending its completion.
    running: RefCell<Vec<LocalBoxFuture<'static, ()>>>,
    shared: Rc<Shared>,
    /// A stream's call has left the queue, and has not named its ids yet.
    pub(super) is_starting: Cell<bool>,
}

/// What the [`Upload`]s and [`Download`]s hold too.
#[derive(Default)]
struct Shared {
    arrivals: RefCell<Arrivals>,
    arrived: Notify,
    has_room: Notify,
}

impl Streams {
    pub fn is_running(&self) -> bool {
        !self.running.borrow().is_empty()
    }

    /// The bytes that the client has sent and no method has taken.
    pub fn buffered(&self) -> usize {
        self.shared.arrivals.borrow().size()
    }

    /// Whether a method has yet to finish with an upload that the client has sent whole.
    pub fn has_whole_upload(&self) -> bool {
        self.shared.arrivals.borrow().has_whole_upload()
    }

    pub fn receive(&self, id: &str, arrival: Arrival) {
        self.shared.arrivals.borrow_mut().insert(id, arrival);
        self.shared.arrived.notify_waiters();
    }

    /// Gives every stream a turn. `has_calls` tells whether calls are waiting to run.
    pub fn poll(&self, peer: &Arc<Peer>, has_calls: bool, cx: &mut Context<'_>) {
        if peer.retired().is_some() {
            self.shared.arrived.notify_waiters();
        }
        let mut running = self.running.borrow_mut();
        let mut has_room = !running.is_empty() && peer.has_room_for_items();
        if has_room {
            self.shared.has_room.notify_waiters();
        }
        let (mut kept, mut served) = (0, 0);
        running.retain_mut(|stream| {
            let goes_on = stream.as_mut().poll(cx).is_pending();
            kept += usize::from(goes_on);
            if has_room && !peer.has_room_for_items() {
                (has_room, served) = (false, kept);
            }
            goes_on
        });
        // The stream that used up the room goes last next time, so that it starves no other.
        running.rotate_left(served);
        if !has_calls && !self.is_starting.get() {
            self.shared.arrivals.borrow_mut().discard_unclaimed();
        }
    }
}
