//! Makes Redis and this node agree again after the link was down, and removes dead nodes' keys.

use std::convert::Infallible;

use actix::Addr;
use futures_util::{StreamExt, TryStreamExt, stream};
use smol_str::SmolStr;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::actor::Resynchronized;
use super::format::Message;
use super::lease::Stage;
use super::lease_keeper::{LastRenewal, LeaseKeeper, MAX_OUTAGE};
use super::publish::Announce;
use super::{SLICE, Unavailable, command, identity};
use crate::actors::user::{Reclaim, Resume, UserConnectionsActor};
use crate::auth::denylist::Until;
use crate::backplane::Evict;
use crate::delivery::groups::PinKey;
use crate::delivery::push::Notice;
use crate::rules::close::CloseReason;
use crate::rules::ids::{NodeId, UserId};
use crate::rules::ownership::Ownership;

/// How many seats are changed at once.
const CONCURRENCY: usize = 128;

/// What this node has yet to write back in an epoch. After another fault it goes on from here.
#[derive(Default)]
pub(super) struct Unrestored {
    epoch: String,
    pins: Vec<PinKey>,
    denials: Vec<(Until, SmolStr)>,
}

impl LeaseKeeper {
    /// Writes what Redis lacks of this node's state, waits for the other nodes to do so, and checks
    /// every connection against its seat. Calls stay suspended.
    pub(super) async fn restore(&self) -> Result<(), Unavailable> {
        let (cluster, me) = (&self.cluster, self.cluster.me.get());
        let restored_in = self.restored_in.borrow().clone();
        let lost_data = restored_in.is_some_and(|epoch| epoch != *self.epoch.borrow());
        if lost_data {
            cluster.announce(Message::Restored);
        }

        // Connections that ended during the fault get their farewells first. Their seats are freed
        // after that, so no farewell follows a successor's pin.
        let unsent = cluster.link.unsent_pins();
        let say_farewell = |(group, owner): &PinKey| {
            if !cluster.groups.has_pin(group, *owner) {
                cluster.publish_unpin(group, *owner, None);
            }
        };
        self.in_slices(&unsent, say_farewell).await?;
        if lost_data {
            cluster
                .sweep_pins(me, |group, owner| cluster.groups.has_pin(group, owner))
                .await?;
        }
        cluster.lease.enter(Stage::FarewellsSent);
        // After a loss of data two instances may claim a seat. This node then waits for the loser's
        // cleanup, so that its farewells come before the winner's pins.
        self.reclaim_seats(lost_data).await?;
        self.sweep_seats(me).await?;
        cluster.entities.restore(lost_data).await?;
        cluster.suppressions.resume_all();
        self.in_slices(&unsent, |pin| cluster.repeat_pin(pin, Announce::IfChanged))
            .await?;
        if lost_data {
            self.restore_pins_and_denials().await?;
            cluster.announce(Message::Restored);
        }
        cluster.link.flush().await?;
        cluster.lease.enter(Stage::Delivering);

        // Until every node has written back its data, a missing seat or pin may merely be late.
        self.restored_in.replace(Some(self.epoch.borrow().clone()));
        timeout(MAX_OUTAGE, self.others_restored())
            .await
            .map_err(|_| {
                log::warn!(
                    "another node renews its lease, but does not finish writing back its data"
                );
                Unavailable
            })?;
        cluster.lease.enter(Stage::AllRestored);
        // A newer login may have reclaimed a seat after this node did.
        self.reclaim_seats(false).await
    }

    /// Reads the bans and the other nodes' pins.
    pub(super) async fn catch_up(&self) -> Result<(), Unavailable> {
        tokio::try_join!(biased; self.cluster.load_denials(), self.cluster.reload_groups())?;
        self.has_caught_up_once.set(true);
        Ok(())
    }

    pub(super) async fn begin_serving(&self) {
        let cluster = &self.cluster;
        cluster.lease.enter(Stage::Serving);
        cluster.announce(Message::Resynchronized);
        cluster.actor.do_send(Resynchronized(None));
        for group in cluster.link.take_lost_groups() {
            cluster.publish(group, &Notice::Resynchronized.into());
        }
        self.resume_users().await;
    }

    /// Closes banned users' connections, and tells the others that they may have missed events.
    pub(super) async fn resume_users(&self) {
        let users = self.cluster.supervisor.users(None).await;
        users.iter().for_each(|user| user.do_send(Resume));
    }

    async fn in_slices(&self, pins: &[PinKey], write: impl Fn(&PinKey)) -> Result<(), Unavailable> {
        for slice in pins.chunks(SLICE) {
            slice.iter().for_each(&write);
            self.cluster.link.flush().await?;
        }
        Ok(())
    }

    async fn restore_pins_and_denials(&self) -> Result<(), Unavailable> {
        let (cluster, epoch) = (&self.cluster, self.epoch.borrow().clone());
        if self.unrestored.borrow().epoch != epoch {
            let (pins, denials) = (cluster.groups.pins_of(cluster.me.get()), cluster.denials());
            self.unrestored.replace(Unrestored {
                epoch,
                pins,
                denials,
            });
        }
        loop {
            let (pins_left, denials_left) = {
                let Unrestored { pins, denials, .. } = &*self.unrestored.borrow();
                if pins.is_empty() && denials.is_empty() {
                    break;
                }
                let left = (
                    pins.len().saturating_sub(SLICE),
                    denials.len().saturating_sub(SLICE),
                );
                pins[left.0..]
                    .iter()
                    .for_each(|pin| cluster.repeat_pin(pin, Announce::Never));
                if !denials.is_empty() {
                    cluster.restore_denials(&denials[left.1..]);
                }
                left
            };
            cluster.link.flush().await?;
            let unrestored = &mut *self.unrestored.borrow_mut();
            unrestored.pins.truncate(pins_left);
            unrestored.denials.truncate(denials_left);
        }
        let unrestored = &mut *self.unrestored.borrow_mut();
        unrestored.pins.shrink_to_fit();
        unrestored.denials.shrink_to_fit();
        Ok(())
    }

    async fn others_restored(&self) {
        let mut last_renewal = self.last_renewal.subscribe();
        let _ = last_renewal.changed().await;
        let _ = last_renewal
            .wait_for(|last_renewal| last_renewal.all_restored)
            .await;
    }

    async fn reclaim_seats(&self, wait_for_losers: bool) -> Result<(), Unavailable> {
        let users = stream::iter(self.cluster.supervisor.users(None).await).map(Ok);
        let reclaim = async |user: Addr<UserConnectionsActor>| {
            let (done, reclaimed) = oneshot::channel();
            user.do_send(Reclaim(done));
            // An actor that has stopped has nothing to reclaim.
            let Ok(reclaimed) = reclaimed.await else {
                return Ok(());
            };
            let Some((user, losers)) = self.cluster.unless_cut(reclaimed)? else {
                // This seat alone cannot be read, so its user may have another owner by now.
                user.do_send(Evict::all(CloseReason::ClusterLost));
                return Ok(());
            };
            for old in losers.into_iter().filter(|_| wait_for_losers) {
                if old.connection.node == self.cluster.me.get() {
                    self.cluster.supervisor.replace(user.clone(), old).await;
                } else {
                    self.cluster.replace(user.clone(), old).await;
                }
            }
            Ok(())
        };
        users.try_for_each_concurrent(CONCURRENCY, reclaim).await
    }

    /// Removes a node's connections from their seats. When this node sweeps itself, it skips the
    /// users who still have an actor here, since that actor repairs the seat.
    async fn sweep_seats(&self, gone: NodeId) -> Result<(), Unavailable> {
        let sweep = async |user: String| {
            let user = UserId::from(&*user);
            if gone == self.cluster.me.get()
                && !self
                    .cluster
                    .supervisor
                    .users(Some(user.clone()))
                    .await
                    .is_empty()
            {
                return Ok(());
            }
            let forget = |seat: &mut Ownership| {
                seat.forget(|connection| identity::is_or_was(gone, connection.node))
            };
            let swept = self.cluster.swap_seat(&user, Vec::new(), forget).await;
            self.cluster.unless_cut(swept).map(drop)
        };
        let sweep_page = async |users: Vec<String>| {
            stream::iter(users)
                .map(Ok)
                .try_for_each_concurrent(CONCURRENCY, &sweep)
                .await
        };
        let index = self.cluster.names.seats_of(gone);
        self.cluster.scan("SSCAN", &index, sweep_page).await
    }

    pub(super) async fn sweep_dead_nodes(&self) -> Result<Infallible, Unavailable> {
        let (cluster, names) = (&self.cluster, &self.cluster.names);
        let mut last_renewal = self.last_renewal.subscribe();
        loop {
            last_renewal.changed().await.map_err(|_| Unavailable)?;
            let LastRenewal { unswept, live, .. } = last_renewal.borrow().clone();
            for dead in unswept {
                // The actor's table of nodes may not have heard of this death yet.
                if !live.contains(&dead) {
                    cluster.entities.sweep(dead).await?;
                    self.sweep_seats(dead).await?;
                    cluster.sweep_pins(dead, |_, _| false).await?;
                    cluster.link.write(command("DEL", names.seats_of(dead)));
                }
                cluster
                    .link
                    .write(command("SREM", (names.key("unswept"), dead.to_string())));
            }
        }
    }
}
