//! What a session and its hub's driver share. Both run in one task, so neither wakes the other.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;

use super::streams::Streams;
use crate::rules::rate::LostTime;
use crate::signalr::Invocation;

#[derive(Default)]
pub(crate) struct Inbox {
    calls: RefCell<VecDeque<Invocation>>,
    /// The [`Invocation::size`] of all the calls.
    size: Cell<usize>,
    streams: OnceCell<Box<Streams>>,
    /// The connection can be reached by events, so its handshake may be answered.
    pub reachable: Cell<bool>,
    /// No call is running.
    pub between_calls: Cell<bool>,
    /// The time in which calls piled up through no fault of the client's.
    pub lost_time: LostTime,
    /// What the `connected` hook refused the connection with.
    pub rejection: Cell<Option<Box<str>>>,
}

impl Inbox {
    pub fn len(&self) -> usize {
        self.calls.borrow().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn size(&self) -> usize {
        self.size.get()
    }

    /// `None` on a connection that has never had one.
    pub fn streams(&self) -> Option<&Streams> {
        self.streams.get().map(Box::as_ref)
    }

    pub fn streams_or_new(&self) -> &Streams {
        self.streams.get_or_init(Box::default)
    }

    pub fn push(&self, call: Invocation) {
        self.size.update(|size| size + call.size());
        self.calls.borrow_mut().push_back(call);
    }

    pub fn pop(&self) -> Option<Invocation> {
        let mut calls = self.calls.borrow_mut();
        let call = calls.pop_front()?;
        self.size.update(|size| size - call.size());
        if calls.is_empty() {
            // An idle connection holds no buffer.
            *calls = VecDeque::new();
        }
        Some(call)
    }
}
