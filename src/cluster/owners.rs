//! Users' ownership records in Redis. The rule runs here, in Rust; Redis only compares and swaps.
//!
//! A record is stored with its epoch. The connections in an earlier epoch's record count as gone,
//! since every node has written back those that it still has.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::format;
use super::nodes::Membership;
use super::redis::{Lua, Redis, command};
use super::rpc::Rpc;
use crate::backplane::{Request, StoredOwnership, Unavailable};
use crate::environment::Environment;
use crate::rules::ids::{ConnectionId, UserId};
use crate::rules::ownership::{MEMORY, Ownership, Retiring};

const KIND: &str = "owner";
/// How many records are changed at once.
pub(super) const CONCURRENCY: usize = 128;
const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Owners {
    env: Arc<Environment>,
    redis: Arc<Redis>,
    nodes: Arc<Membership>,
    rpc: Arc<Rpc>,
    /// The users whose records may name connections that have ended here, because a swap failed.
    unsettled: Mutex<BTreeSet<UserId>>,
}

impl Owners {
    pub fn new(
        env: Arc<Environment>,
        redis: Arc<Redis>,
        nodes: Arc<Membership>,
        rpc: Arc<Rpc>,
    ) -> Self {
        let unsettled = Mutex::default();
        Self {
            env,
            redis,
            nodes,
            rpc,
            unsettled,
        }
    }

    /// Whether the user's record is on a shard that is away.
    pub fn is_away(&self, user: &UserId) -> bool {
        self.redis.is_away(&self.redis.names.key(KIND, user))
    }

    /// Every change also repairs the record from what the user's actor knows of its connections.
    pub async fn change(
        &self,
        user: &UserId,
        known: StoredOwnership,
        live: &[ConnectionId],
        change: &mut dyn FnMut(&mut Ownership),
    ) -> Result<StoredOwnership, Unavailable> {
        let is_mine = |it: ConnectionId| self.nodes.is_or_was_me(it.node);
        let had_connections = known.record.connections().any(is_mine);
        if !had_connections && (self.is_away(user) || !self.redis.is_open()) {
            return Err(Unavailable);
        }
        let swapped = async {
            // A successor may pin at once, so this connection's farewells must be out first.
            if had_connections && self.redis.is_sharded() {
                self.redis.settle().await?;
            }
            let repair_and_change = |record: &mut Ownership| {
                record.restore(&known.record, |it| live.contains(&it));
                record.forget(|it| is_mine(it) && !live.contains(&it));
                change(record);
            };
            self.swap(user, known.bytes.into(), repair_and_change).await
        };
        let swapped = swapped.await;
        match swapped {
            Ok(_) => self.unsettled.lock().remove(user),
            Err(_) => self.unsettled.lock().insert(user.clone()),
        };
        swapped
    }

    /// Applies `change` in one atomic step. It runs again each time another node was quicker.
    /// `expected` is the first guess at the stored bytes, which are empty for no record.
    async fn swap(
        &self,
        user: &UserId,
        mut expected: Vec<u8>,
        mut change: impl FnMut(&mut Ownership),
    ) -> Result<StoredOwnership, Unavailable> {
        let keys = [self.redis.names.key(KIND, user)];
        loop {
            let epoch = self.nodes.epoch();
            let mut record = self.parse(user, &expected)?;
            change(&mut record);
            let bytes = match record == Ownership::default() {
                true => Vec::new(),
                false => format::encode(&(epoch, &record)),
            };
            // Such a record only remembers who was displaced.
            let lingers = record.connections().next().is_none();
            let expiry = lingers.then_some(("EX", MEMORY.as_secs()));
            let swap = if expected.is_empty() && !bytes.is_empty() {
                command("SET", (&keys, &bytes, "NX", "GET", expiry))
            } else {
                Lua::Swap.call(&keys, (&expected, &bytes, expiry))
            };
            match self.redis.query(swap).await? {
                Some(current) if current == expected => return Err(Unavailable),
                Some(current) => expected = current,
                None => {
                    return Ok(StoredOwnership {
                        record,
                        bytes: bytes.into(),
                    });
                }
            }
        }
    }

    /// A record that cannot be read is an error, since a newer release may have written it for an
    /// owner.
    fn parse(&self, user: &UserId, stored: &[u8]) -> Result<Ownership, Unavailable> {
        if stored.is_empty() {
            return Ok(Ownership::default());
        }
        let (epoch, mut record): (u64, Ownership) = format::decode(stored).map_err(|error| {
            let key = self.redis.names.key(KIND, user);
            let complaint = format_args!(
                "{key:?} in Redis cannot be read, so its user cannot log in on this node: {error}"
            );
            self.env
                .journal
                .complain(log::Level::Error, None, complaint);
            Unavailable
        })?;
        if epoch > self.nodes.epoch() {
            self.redis.cut("Redis has lost data");
            return Err(Unavailable);
        }
        record.forget(|_| epoch < self.nodes.epoch());
        Ok(record)
    }

    async fn get(&self, user: &UserId) -> Result<Vec<u8>, Unavailable> {
        let stored = self
            .redis
            .query::<Option<Vec<u8>>>(command("GET", self.redis.names.key(KIND, user)));
        Ok(stored.await?.unwrap_or_default())
    }

    pub async fn read(&self, user: &UserId) -> Result<Ownership, Unavailable> {
        self.parse(user, &self.get(user).await?)
    }

    /// Resolves once another node has retired and cleaned up a connection, or has lost its lease.
    pub async fn replace(&self, user: UserId, old: Retiring) {
        let node = old.connection.node;
        let request = Request::Replace { user, old };
        let confirmed = async {
            while !self
                .rpc
                .request(node, request.clone())
                .await
                .unwrap_or(false)
            {
                sleep(RETRY_PAUSE).await;
            }
        };
        tokio::select! {
            biased;
            () = confirmed => {}
            () = self.nodes.wait_for_death(node) => {}
        }
    }

    /// Asks only the nodes that the record names. One that does not reply may have work.
    pub async fn works_elsewhere(&self, user: &UserId) -> bool {
        let mut nodes = self.nodes.others();
        if !nodes.is_empty()
            && let Ok(record) = self.read(user).await
        {
            nodes.retain(|node| record.connections().any(|it| it.node == *node));
        }
        let ask = |node| self.rpc.request(node, Request::IsWorking(user.clone()));
        let replies = join_all(nodes.into_iter().map(ask)).await;
        replies.into_iter().any(|works| works.unwrap_or(true))
    }

    pub fn is_settled(&self) -> bool {
        self.unsettled.lock().is_empty()
    }

    /// Takes the connections that ended in a fault out of their records. A user who still has an
    /// actor is left to it.
    pub async fn settle(
        &self,
        has_actor: impl AsyncFn(&UserId) -> bool,
    ) -> Result<(), Unavailable> {
        let settle = async |user: UserId| {
            if !self.is_away(&user) && !has_actor(&user).await {
                let forget = |it: &mut Ownership| it.forget(|it| self.nodes.is_or_was_me(it.node));
                self.redis
                    .unless_cut(self.swap(&user, Vec::new(), forget).await)?;
                self.unsettled.lock().remove(&user);
            }
            Ok(())
        };
        let users = self.unsettled.lock().clone();
        stream::iter(users)
            .map(Ok)
            .try_for_each_concurrent(CONCURRENCY, settle)
            .await
    }

    /// Takes the connections of dead nodes and earlier epochs out of every record.
    pub async fn sweep(&self) -> Result<(), Unavailable> {
        let sweep = async |user: String| {
            let user = UserId::from(user);
            let stored = self
                .redis
                .unless_cut(self.get(&user).await)?
                .unwrap_or_default();
            let Ok((epoch, record)) = format::decode::<(u64, Ownership)>(&stored) else {
                return Ok(());
            };
            let mut is_stale = false;
            for connection in record.connections() {
                is_stale |= epoch < self.nodes.epoch() || self.nodes.is_gone(connection.node).await;
            }
            if is_stale {
                let forget = |it: &mut Ownership| it.forget(|it| self.nodes.is_dead(it.node));
                self.redis
                    .unless_cut(self.swap(&user, stored, forget).await)?;
            }
            Ok(())
        };
        let sweep_page =
            async |users: Vec<String>| try_join_all(users.into_iter().map(&sweep)).await.map(drop);
        self.redis.scan_keys(KIND, sweep_page).await
    }
}
