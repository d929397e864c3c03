//! Makes Redis and this node agree again after a cut. Calls stay suspended meanwhile.

use std::time::Duration;

use actix::Addr;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::bans::Change;
use super::format::Message;
use super::groups::Announce;
use super::keeper::Keeper;
use super::nodes::{LEASE, MAX_OUTAGE, Stage};
use super::owners::CONCURRENCY;
use super::redis::{Fault, SLICE, command};
use super::{Cluster, Unavailable};
use crate::actors::user::{Reclaim, Resume, UserConnectionsActor};
use crate::backplane::{Evict, NodeNews};
use crate::delivery::groups::PinKey;
use crate::rules::close::CloseReason;
use crate::rules::ids::{NodeId, UserId};

/// After a loss of data, a node waits this long for a shard that is away. It then gives up the
/// users whose records it cannot write back.
const WAIT_FOR_SHARDS: Duration = Duration::from_secs(20);
/// In seconds: how long a node that is frozen or cut off can learn that it was declared dead.
const DEATH_LIFETIME: u32 = 24 * 60 * 60;

/// What this node has yet to write back in an epoch. After another fault it goes on from here.
#[derive(Default)]
pub(super) struct Unrestored {
    epoch: u64,
    pins: Vec<PinKey>,
    bans: Vec<Change>,
}

impl Keeper<'_> {
    /// Writes what Redis lacks of this node's state, waits for the other nodes to do so, and checks
    /// every connection against its user's record.
    pub(super) async fn restore(&mut self) -> Result<(), Fault> {
        let cluster = self.cluster;
        let (redis, nodes, groups) = (&cluster.redis, &cluster.nodes, &cluster.groups);
        let lost_data = ![0, nodes.epoch()].contains(&self.renewer.restored_in.lock());
        if lost_data {
            let outage = self.outage.since.map(|since| since.elapsed());
            if !redis.is_whole() && outage < Some(WAIT_FOR_SHARDS) {
                return Err("a shard is away, after a loss of data".into());
            }
            cluster.rpc.announce(Message::Restored);
            for dead in &self.outage.known_dead {
                cluster.store_death(*dead);
            }
        }

        // Connections that ended during the fault get their farewells first. Their records are
        // changed after that, so no farewell follows a successor's pin.
        let unsent = groups.unsent_pins();
        self.in_slices(&unsent, |pin| groups.repeat_unpin(pin))
            .await?;
        nodes.lease.enter(Stage::FarewellsSent);
        // After a loss of data two instances may claim a user. This node then waits for the loser's
        // cleanup, so that its farewells come before the winner's pins.
        let was_dead = self.outage.was_declared_dead;
        cluster.reclaim_users(lost_data, was_dead).await?;
        let actors_of = |user| cluster.supervisor.users(Some(user));
        let has_actor = async |user: &UserId| !actors_of(user.clone()).await.is_empty();
        cluster.owners.settle(has_actor).await?;
        cluster.entities.restore(lost_data).await?;
        groups.suppressions.resume_all();
        self.in_slices(&unsent, |pin| groups.repeat_pin(pin, Announce::Again))
            .await?;
        if lost_data {
            self.restore_pins_and_bans().await?;
            cluster.rpc.announce(Message::Restored);
        }
        redis.settle().await?;
        nodes.lease.enter(Stage::Delivering);

        // Until every node has written back its data, a missing record or pin may merely be late.
        *self.renewer.restored_in.lock() = nodes.epoch();
        let mut renewals = self.renewer.last.subscribe();
        let all_restored = async {
            let _ = renewals.changed().await;
            let _ = renewals.wait_for(|it| it.all_restored).await;
        };
        let stuck = "another node renews its lease, but does not finish writing back its data";
        timeout(MAX_OUTAGE, all_restored).await.map_err(|_| stuck)?;
        self.look_for_own_death().await?;
        nodes.lease.enter(Stage::AllRestored);
        // A newer login may have reclaimed a user after this node did.
        let was_dead = self.outage.was_declared_dead;
        Ok(cluster.reclaim_users(false, was_dead).await?)
    }

    /// After a loss of data a node gets a lease again, even if it had been declared dead. It keeps
    /// its id, since only it can write back its saved entities.
    async fn look_for_own_death(&mut self) -> Result<(), Unavailable> {
        let (redis, nodes) = (&self.cluster.redis, &self.cluster.nodes);
        let key = redis.names.dead(nodes.me());
        if nodes.lease.has_lapsed() && redis.query(command("EXISTS", &key)).await? {
            self.outage.was_declared_dead = true;
            self.cluster.entities.directory.tell_all(NodeNews::CutOff);
            // Whoever took one of them over may have written it back after this node did.
            self.cluster.entities.restore(true).await?;
        }
        redis.write(command("DEL", key));
        Ok(())
    }

    async fn in_slices(&self, pins: &[PinKey], write: impl Fn(&PinKey)) -> Result<(), Unavailable> {
        for slice in pins.chunks(SLICE) {
            slice.iter().for_each(&write);
            self.cluster.redis.settle().await?;
        }
        Ok(())
    }

    async fn restore_pins_and_bans(&mut self) -> Result<(), Unavailable> {
        let (cluster, left) = (self.cluster, &mut self.unrestored);
        if left.epoch != cluster.nodes.epoch() {
            *left = Unrestored {
                epoch: cluster.nodes.epoch(),
                pins: cluster.groups.table.pins_of(cluster.nodes.me()),
                bans: cluster.bans.known(),
            };
        }
        while !left.pins.is_empty() || !left.bans.is_empty() {
            let first_pin = left.pins.len().saturating_sub(SLICE);
            let first_ban = left.bans.len().saturating_sub(SLICE);
            for pin in &left.pins[first_pin..] {
                cluster.groups.repeat_pin(pin, Announce::Nothing);
            }
            cluster.bans.store_old(&left.bans[first_ban..]).await?;
            cluster.redis.settle().await?;
            left.pins.truncate(first_pin);
            left.bans.truncate(first_ban);
        }
        (left.pins, left.bans) = Default::default();
        Ok(())
    }
}

impl Cluster {
    pub(super) fn store_death(&self, dead: NodeId) {
        let key = self.redis.names.dead(dead);
        self.redis
            .write(command("SET", (key, "", "EX", DEATH_LIFETIME)));
    }

    /// Has every user's actor put its connections back in the record, or retire them.
    pub(super) async fn reclaim_users(
        &self,
        lost_data: bool,
        was_dead: bool,
    ) -> Result<(), Unavailable> {
        let reclaim = async |actor: Addr<UserConnectionsActor>| {
            let (done, reclaimed) = oneshot::channel();
            actor.do_send(Reclaim { was_dead, done });
            // An actor that has stopped has nothing to reclaim.
            let Ok((user, losers)) = reclaimed.await else {
                return Ok(());
            };
            match self.redis.unless_cut(losers)? {
                // Whoever has displaced this user is still waiting for this node to confirm it.
                None if !lost_data && !was_dead && self.owners.is_away(&user) => {}
                // This record alone cannot be read, so its user may have another owner by now.
                None => actor.do_send(Evict::all(CloseReason::ClusterLost)),
                Some(losers) => {
                    let cleanups = async {
                        for old in losers.into_iter().filter(|_| lost_data) {
                            match old.connection.node == self.nodes.me() {
                                true => self.supervisor.replace(user.clone(), old).await,
                                false => self.owners.replace(user.clone(), old).await,
                            }
                        }
                    };
                    // Every node waits for this, and a loser's last call waits for its node.
                    let _ = timeout(LEASE, cleanups).await;
                }
            }
            Ok(())
        };
        let actors = stream::iter(self.supervisor.users(None).await).map(Ok);
        actors.try_for_each_concurrent(CONCURRENCY, reclaim).await
    }

    /// Closes banned users' connections, and tells the others that they may have missed events.
    pub(super) async fn resume_users(&self) {
        let users = self.supervisor.users(None).await;
        users.iter().for_each(|user| user.do_send(Resume));
    }
}
