//! What a game implements, and what its code can do.

mod clients;
mod connection;
mod driver;
mod endpoint;
mod entity;
mod filter;
mod handle;
mod inbox;
mod invoke;
mod login;
mod methods;
mod streams;
#[cfg(feature = "typescript")]
pub(crate) mod typescript;

use std::time::Duration;

use serde::Serialize;

pub use self::clients::Clients;
pub use self::connection::Connection;
pub(crate) use self::endpoint::{Endpoint, HubContext};
pub(crate) use self::entity::{
    Answers, COMMIT_DEADLINE, Continuation, EntityMembers, ErasedEntity, Finished, Hook,
    HubMembers, Image, Io, SavedKind, Snapshot, Stage, StartEntity,
};
pub use self::entity::{
    Deadline, Ending, Entity, EntityPage, ListedEntity, Members, OldState, Restored, SavedEntity,
};
pub use self::filter::{Call, Completion};
pub(crate) use self::handle::LocalUsers;
pub use self::handle::ServerHandle;
pub(crate) use self::inbox::Inbox;
pub(crate) use self::login::Applicant;
pub use self::login::{LoginError, LoginRequest};
pub use self::methods::{Method, Methods};
pub(crate) use self::streams::Arrival;
pub use self::streams::{Download, StreamMethod, Upload};
use crate::auth::TokenRules;
pub use crate::error::hub::HubError;
use crate::rules::close::CloseReason;
use crate::signalr::Layout;

/// One connection's state on one hub, and the methods that its client may call.
///
/// The server makes a value for each connection with [`connected`](Self::connected), runs that
/// connection's calls on it one at a time, and hands it to [`disconnected`](Self::disconnected)
/// exactly once. A hub never deals with a second login: by the time `connected` runs, the user's
/// previous connection has been cleaned up.
///
/// A call is never cut in half. When its connection is lost or replaced, the call that is running
/// finishes, unless it has asked to be [cancelled](Connection::cancel_on_disconnect), and those
/// behind it are refused. It can still send to others and command entities, but its own client gets
/// no more events. One that takes a further `--cleanup-timeout` is dropped, with an error in the
/// log. So is one on a node that is cut off from its cluster, if the user may be elsewhere by then.
///
/// Hub code shares its thread with other connections, so it must not block. A panic ends this
/// connection alone.
// A hub's futures stay on their connection's thread, so they need no `Send` bound.
#[allow(async_fn_in_trait)]
pub trait Hub: Sized + 'static {
    /// The name in logs and metrics, such as `ChatHub`.
    const NAME: &'static str;

    /// Where clients connect, such as `/chat`.
    const PATH: &'static str;

    /// Whether the hub stands outside the one-instance rule. Its connections then displace nobody
    /// and are not displaced, and a user may have up to 64 at once on a server.
    const EXEMPT: bool = false;

    /// The hub's own scope and audience, if they are not the server's.
    const TOKENS: TokenRules = TokenRules::new();

    /// How structs are written in MessagePack: as maps, or as arrays.
    const LAYOUT: Layout = Layout::Named;

    /// What the names begin with of groups that are joined in great numbers and seldom sent to,
    /// such as one for each friend. A cluster's node then takes one subscription for all of them,
    /// and gets their events whether or not it has a member. A node that has met one with other
    /// prefixes, as in a rollout that changes this, shares none until it next connects to Redis.
    const SHARED_SUBSCRIPTION: Option<&'static str> = None;

    /// How long a call waits before it fails with `Server is shutting down.`, unless its user is
    /// let go sooner. It slows a client that answers the refusal by repeating the call at once.
    const SHUTDOWN_REFUSAL_DELAY: Duration = Duration::ZERO;

    /// What all connections to this hub on one server share, such as a database pool.
    type Shared: Send + Sync + 'static;

    /// An enum of what the hub sends. A variant's name is the client's method, and its fields are
    /// the arguments.
    type Event: Serialize + Send + Sync + 'static;

    /// Lists the methods that clients may call.
    fn methods(methods: &mut Methods<Self>);

    /// How long the events of a group may be held, so that each member gets several in one write.
    /// Ten seconds is the most.
    ///
    /// Order is kept: any message that cannot wait, such as a completion, takes the held ones with
    /// it. This runs for each event while the group is locked, so it must be quick and not panic.
    fn group_delay(group: &str) -> Duration {
        let _ = group;
        Duration::ZERO
    }

    /// Decides whether a client with a good token may connect. It runs before anyone is displaced,
    /// so a refusal changes nothing.
    ///
    /// It runs at the negotiate, whose status a browser can read, and again at the upgrade, since
    /// a client may skip the negotiate. After ten seconds or a panic, the client gets 503.
    async fn authorize(request: &mut LoginRequest<'_, Self>) -> Result<(), LoginError> {
        let _ = request;
        Ok(())
    }

    /// Makes the state of a new connection, before any of its calls. An error closes it. The client
    /// may reconnect after [`HubError::unavailable`] or [`HubError::internal`], and not after a
    /// refusal.
    async fn connected(connection: &Connection<Self>) -> Result<Self, HubError>;

    /// Wraps every call of a method: check a role or a rate, and then [run](Call::run) the call.
    async fn filter(
        &mut self,
        connection: &Connection<Self>,
        call: Call<'_, Self>,
    ) -> Result<Completion, HubError> {
        let _ = connection;
        call.run(self).await
    }

    /// Runs when the connection stops speaking for its user, and before its successor is served.
    /// It is dropped at `--cleanup-timeout`, by default after 30 seconds. Groups, pins and
    /// entities need no attention here: the server leaves them afterwards.
    async fn disconnected(self, connection: &Connection<Self>, reason: CloseReason) {
        let _ = (connection, reason);
    }
}
