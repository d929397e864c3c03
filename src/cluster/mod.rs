//! The backplane on Redis, which makes many nodes act as one server. docs/cluster.md describes
//! its behaviour. Without `--redis-url`, none of this runs.
//!
//! Each part owns its state.
//!
//! | Part | Owns |
//! |---|---|
//! | `format` | The names and messages on which all nodes must agree |
//! | `redis` | The connections to the shards, and the commands that wait for them |
//! | `nodes` | This node's id and lease, and which other nodes are alive |
//! | `rpc` | Messages and requests from node to node |
//! | `owners`, `bans`, `groups`, `entities` | What their names say, in Redis and across nodes |
//! | `upgrade` | Taking over from nodes of format version 1 |
//!
//! Three things drive the parts: the rest of the server, through `backplane`; the messages from
//! Redis, through `actor` and `respond`; and `keeper`, which connects, has `resync` repair what a fault has
//! broken, and starts over after the next.
//!
//! A node's *lease* is its right to serve, which it renews every second. An *epoch* is a period in
//! which no shard has lost data. To *sweep* is to remove what dead nodes have left in Redis.

mod actor;
mod backplane;
mod bans;
mod entities;
mod format;
#[cfg(oneseat_fuzz)]
#[path = "../../fuzz/checks/cluster.rs"]
pub(crate) mod fuzz;
mod groups;
mod keeper;
mod nodes;
mod owners;
pub(crate) mod redis;
mod respond;
mod resync;
mod rpc;
mod upgrade;

use std::sync::Arc;

use actix::dev::channel::{AddressReceiver, channel};
use actix::{Addr, Context};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::actor::ClusterActor;
use self::bans::Bans;
use self::entities::ClusterEntities;
use self::groups::SharedGroups;
use self::nodes::Membership;
use self::owners::Owners;
use self::redis::{AWAY, Redis};
pub(crate) use self::redis::{Connector, client};
use self::rpc::Rpc;
use self::upgrade::Upgrade;
use crate::actors::supervisor::Supervisor;
use crate::auth::denylist::Denylist;
use crate::backplane::Unavailable;
use crate::delivery::groups::GroupKey;
use crate::environment::Environment;
use crate::error::server::ServerError;
use crate::rules::ids::NodeId;

pub(crate) struct Cluster {
    env: Arc<Environment>,
    supervisor: Supervisor,
    actor: Addr<ClusterActor>,
    redis: Arc<Redis>,
    nodes: Arc<Membership>,
    rpc: Arc<Rpc>,
    owners: Owners,
    bans: Bans,
    groups: Arc<SharedGroups>,
    entities: Arc<ClusterEntities>,
    upgrade: Upgrade,
    why_not_serving: Mutex<&'static str>,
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
        let _ = self.cluster.groups.families.set(families);
        let actor_gone = CancellationToken::new();
        let actor = ClusterActor::new(self.cluster.clone(), actor_gone.clone().drop_guard());
        Context::with_receiver(self.mailbox).run(actor);
        keeper::join(self.cluster, actor_gone).await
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
        let (address, mailbox) = channel(0);
        let actor = Addr::new(address);
        let redis = Arc::new(Redis::new(connector, &env.config.cluster.redis_prefix, id));
        let nodes = Arc::new(Membership::new(id));
        let rpc = Arc::new(Rpc::new(redis.clone(), nodes.clone()));
        let cluster = Arc::new(Self {
            owners: Owners::new(env.clone(), redis.clone(), nodes.clone(), rpc.clone()),
            bans: Bans::new(env.clone(), redis.clone(), denylist.clone()),
            groups: Arc::new(SharedGroups::new(
                redis.clone(),
                nodes.clone(),
                rpc.clone(),
                actor.clone(),
            )),
            entities: Arc::new(ClusterEntities::new(
                env.clone(),
                redis.clone(),
                nodes.clone(),
                rpc.clone(),
            )),
            upgrade: Upgrade::default(),
            why_not_serving: Mutex::new(AWAY),
            env: env.clone(),
            supervisor: supervisor.clone(),
            actor,
            redis,
            nodes,
            rpc,
        });
        Unstarted { cluster, mailbox }
    }
}
