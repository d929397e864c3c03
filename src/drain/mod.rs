//! A drain: the node takes nothing new, lets each user go once they have no work, and exits.
//!
//! | File | Holds |
//! |---|---|
//! | [`node`] | The whole node's part: close admission, tell everyone, report, time out, end |
//! | [`user`] | One user's part: give notice, and move all of their hubs together |
//! | `watch` | Watching a play as work |
//!
//! The supervisor and each user's actor run these as their `Host`. `rules/drain.rs` has the timing
//! of notices, `delivery/work.rs` counts work, and anyone may read `Environment::shutdown`.

pub(crate) mod node;
pub(crate) mod user;
mod watch;
