//! How an event reaches the connections of this node, and what a connection is busy with.

mod group;
pub(crate) mod groups;
pub(crate) mod membership;
mod outbox;
pub(crate) mod peer;
pub(crate) mod push;
pub(crate) mod question;
pub(crate) mod wake_queue;
pub(crate) mod work;
