//! The backplane on Redis, which makes many nodes act as one server. docs/cluster.md describes
//! its behaviour. Without `--redis-url`, none of this runs.
//!
//! | File | Job |
//! |---|---|
//! | `backplane` | The way in: implements the traits that the rest of the server calls |
//! | `connection` | The traits for reaching Redis, which the test kit's Redis implements too |
//! | `client`, `sentinel` | Reading `--redis-url`, finding the primary, and connecting over TCP |
//! | `fault` | Why Redis cannot be used |
//! | `link` | The queue of commands for this node's connection to Redis |
//! | `format`, `scripts` | Key names, messages and Lua scripts, on which all nodes must agree |
//! | `actor` | `ClusterActor`, which handles every message that comes from Redis |
//! | `requests` | Asking another node, and answering one |
//! | `lease`, `lease_keeper` | Whether this node may serve, and the task that connects and renews its lease |
//! | `heartbeat` | Extending the lease while the node is busy |
//! | `admission` | Pacing logins, and refusing them under overload or while Redis is full |
//! | `identity`, `node_table` | This node's id, and which nodes are alive |
//! | `resync` | Recovering after a fault, and removing the keys of dead nodes |
//! | `seats`, `unknown_fields`, `denylist`, `claims` | Users' seats, bans, and entities' chosen ids, in Redis |
//! | `publish`, `suppression` | Sending a group's events and pins, unless no node follows the group |
//! | `followed_groups`, `subscriptions`, `load_pins` | Receiving them, and reading the pins that Redis holds |
//! | `member_proxy`, `remote_members` | An entity and its member on different nodes: the entity's side, and the member's |
//! | `shared_delivery` | Sending an entity's event once to each node, however many members are there |
//!
//! A node's *link* is its connection to Redis. Its *lease* is its right to serve, which it renews
//! every second. An *epoch* is a period in which Redis has lost no data. A *pin* is a retained
//! message with a last will, its *farewell*. To *sweep* is to remove what connections that no
//! longer exist have left in Redis.

mod actor;
mod admission;
mod backplane;
mod client;
mod client_results;
mod connection;
mod denylist;
mod entities;
mod fault;
mod followed_groups;
mod format;
#[cfg(oneseat_fuzz)]
#[path = "../../fuzz/checks/cluster.rs"]
pub(crate) mod fuzz;
mod heartbeat;
mod identity;
mod lease;
mod lease_keeper;
mod link;
mod load_pins;
mod node_table;
mod publish;
mod requests;
mod resync;
mod scripts;
mod seats;
mod sentinel;
mod subscriptions;
mod suppression;
mod unknown_fields;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use actix::dev::channel::{AddressReceiver, channel};
use actix::{Addr, Context};
use parking_lot::{Mutex, RwLock};
use redis::{Cmd, FromRedisValue};
use tokio::sync::Notify;
use tokio::time::Instant;

use self::actor::ClusterActor;
use self::admission::Admission;
pub(crate) use self::client::client;
pub(crate) use self::connection::{Answers, Connector, OnPush, REDIS_TIMEOUT, RedisConnection};
use self::entities::ClusterEntities;
use self::fault::Fault;
use self::followed_groups::Farewells;
use self::format::{Envelope, Message, Names};
use self::identity::Identity;
use self::lease::Lease;
use self::link::RedisLink;
use self::node_table::NodeTable;
use self::requests::PendingRequests;
pub(crate) use self::scripts::Lua;
use self::subscriptions::SharedSubscriptions;
use self::suppression::PublishSuppressions;
use crate::actors::supervisor::Supervisor;
use crate::auth::denylist::Denylist;
use crate::backplane::Unavailable;
use crate::delivery::groups::{GroupKey, Groups};
use crate::environment::Environment;
use crate::error::server::ServerError;
use crate::rules::ids::NodeId;

/// How many keys, pins or bans one step of a bulk job takes. The next waits for Redis to answer.
const SLICE: usize = 500;

pub(crate) struct Cluster {
    env: Arc<Environment>,
    denylist: Arc<Denylist>,
    supervisor: Supervisor,
    groups: Groups,
    entities: Arc<ClusterEntities>,
    me: Identity,
    connector: Arc<dyn Connector>,
    names: Names,
    link: RedisLink,
    lease: Lease,
    /// What has kept this node from serving, until it serves again.
    fault: Mutex<Option<Fault>>,
    admission: Admission,
    /// From a fault until every followed group has been loaded again.
    has_stale_groups: AtomicBool,
    farewells: Mutex<Farewells>,
    nodes: RwLock<NodeTable>,
    nodes_changed: Notify,
    pending: PendingRequests,
    shared_subscriptions: SharedSubscriptions,
    suppressions: PublishSuppressions,
    actor: Addr<ClusterActor>,
}

/// A cluster that has not been joined yet, because the supervisor must be running first.
pub(crate) struct Unstarted {
    pub cluster: Arc<Cluster>,
    mailbox: AddressReceiver<ClusterActor>,
}

impl Unstarted {
    /// Makes one attempt to join. If Redis is unreachable, further attempts go on in the
    /// background. `families` are the groups that share a subscription, by their common prefix.
    pub async fn start(self, families: Vec<GroupKey>) -> Result<(), ServerError> {
        let _ = self.cluster.shared_subscriptions.families.set(families);
        Context::with_receiver(self.mailbox).run(ClusterActor::new(self.cluster.clone()));
        lease_keeper::join(self.cluster).await
    }
}

impl Cluster {
    pub fn prepare(
        connector: Arc<dyn Connector>,
        id: NodeId,
        env: &Arc<Environment>,
        denylist: &Arc<Denylist>,
        supervisor: &Supervisor,
    ) -> Unstarted {
        let config = &env.config.cluster;
        let (address, mailbox) = channel(0);
        let cluster = Arc::new_cyclic(|cluster| Self {
            env: env.clone(),
            denylist: denylist.clone(),
            supervisor: supervisor.clone(),
            groups: Groups::default(),
            entities: Arc::new(ClusterEntities::new(env.clone(), cluster.clone())),
            me: Identity::new(id),
            names: Names::new(&config.redis_prefix, connector.database()),
            connector,
            link: RedisLink::default(),
            lease: Lease::new(),
            fault: Mutex::default(),
            admission: Admission::new(),
            has_stale_groups: AtomicBool::new(false),
            farewells: Mutex::default(),
            nodes: RwLock::default(),
            nodes_changed: Notify::new(),
            pending: PendingRequests::default(),
            shared_subscriptions: SharedSubscriptions::default(),
            suppressions: PublishSuppressions::default(),
            actor: Addr::new(address),
        });
        Unstarted { cluster, mailbox }
    }

    /// The nodes that have a lease now, this one included.
    async fn leased_nodes(&self) -> Result<Vec<NodeId>, Unavailable> {
        let nodes: Vec<Vec<u8>> = self
            .link
            .query(command("HKEYS", self.names.key("nodes")))
            .await?;
        Ok(nodes
            .iter()
            .filter_map(|node| format::parse_node(node))
            .collect())
    }

    fn is_dead(&self, node: NodeId) -> bool {
        self.nodes.read().is_dead(node)
    }

    /// Whether the node runs the first release, which ignores the messages added since.
    fn is_first_release(&self, node: NodeId) -> bool {
        self.nodes.read().first_release.contains(&node)
    }

    /// Resolves once `node` is known to have no lease.
    async fn wait_for_death(&self, node: NodeId) {
        let since = Instant::now();
        loop {
            let changed = self.nodes_changed.notified();
            if self.nodes.read().has_died(node, since) {
                return;
            }
            changed.await;
        }
    }

    fn change_nodes<T>(&self, change: impl FnOnce(&mut NodeTable) -> T) -> T {
        let outcome = change(&mut self.nodes.write());
        self.nodes_changed.notify_waiters();
        outcome
    }

    fn envelope(&self, message: Message) -> Vec<u8> {
        format::encode(&Envelope {
            from: self.me.get(),
            revision: format::REVISION,
            message,
        })
    }

    fn publish_command(&self, channel: &str, message: Message) -> Cmd {
        command("PUBLISH", (channel, self.envelope(message)))
    }

    fn send_to_node(&self, node: NodeId, message: Message) {
        self.link
            .write(self.publish_command(&self.names.node(node), message));
    }

    fn announce(&self, message: Message) {
        self.link
            .write(self.publish_command(&self.names.everyone(), message));
    }

    /// Tells a failure of one command, as `None`, from a cut of the link.
    fn unless_cut<T>(&self, outcome: Result<T, Unavailable>) -> Result<Option<T>, Unavailable> {
        match outcome {
            Err(_) if self.link.is_open() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Visits a whole set, in pages, because Redis disconnects a subscriber whose answer is too
    /// large.
    async fn scan<T: FromRedisValue + Send + 'static>(
        &self,
        verb: &str,
        key: &str,
        mut visit: impl AsyncFnMut(Vec<T>) -> Result<(), Unavailable>,
    ) -> Result<(), Unavailable> {
        let ask = |cursor: u64| {
            self.link
                .query(command(verb, (key, cursor, "COUNT", SLICE)))
        };
        let mut cursor = 0;
        loop {
            let page;
            (cursor, page) = ask(cursor).await?;
            visit(page).await?;
            if cursor == 0 {
                return Ok(());
            }
        }
    }
}

fn command(verb: &str, arguments: impl redis::ToRedisArgs) -> Cmd {
    let mut command = redis::cmd(verb);
    command.arg(arguments);
    command
}
