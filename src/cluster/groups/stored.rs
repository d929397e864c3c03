//! Reads and sweeps the pins that Redis holds: a hash for each group, by connection.
//!
//! A pin counts only while its node lives, and in the epoch in which it was written.

use std::collections::HashSet;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::{join_all, try_join_all};

use super::SharedGroups;
use super::names::PINS;
use crate::backplane::Unavailable;
use crate::cluster::format;
use crate::cluster::redis::command;
use crate::delivery::groups::{GroupKey, GroupName, Pin};
use crate::rules::ids::ConnectionId;

/// The epoch, the owner, and its pin. Without one it is a mark of suppression.
pub(super) type Stored = (u64, ConnectionId, Option<Pin>);
pub(super) type Pins = Vec<(ConnectionId, Pin)>;
type Page = (u64, Vec<(Vec<u8>, Vec<u8>)>);

/// Hundreds of groups are read at once, and Redis disconnects a subscriber whose answers are too
/// large. So the first page of each is Redis's default of ten, and the few large groups then take
/// turns.
const LATER_PAGE: usize = 256;

pub(super) fn mark_field(owner: ConnectionId) -> String {
    format!("{owner}?")
}

impl SharedGroups {
    pub(super) fn needs_own_channel(&self, group: &GroupKey) -> bool {
        !self.is_in_family(group) || !self.same_families.load(SeqCst)
    }

    fn page(
        &self,
        key: &str,
        cursor: u64,
    ) -> impl Future<Output = Result<Page, Unavailable>> + use<> {
        let count = (cursor != 0).then_some(("COUNT", LATER_PAGE));
        self.redis.query(command("HSCAN", (key, cursor, count)))
    }

    /// Subscribes to the groups, and returns the pins that other nodes have in each, once those
    /// nodes publish its events. `None` stands for a group whose shard is away.
    pub(super) async fn load(&self, groups: &[GroupKey]) -> Result<Vec<Option<Pins>>, Unavailable> {
        // A user's groups on all hubs have one channel.
        let mut channels = HashSet::new();
        let begin = |group: &GroupKey| {
            let has_pins = matches!(group.name, GroupName::Named(_));
            let channel = self
                .needs_own_channel(group)
                .then(|| self.own_channel(group));
            let channel = channel.filter(|it| channels.insert(it.clone()));
            (
                channel.map(|it| self.redis.subscribe(&it)),
                has_pins.then(|| self.page(&self.pins_key(group), 0)),
            )
        };
        let (begun, mut loaded, mut marks) = (
            Vec::from_iter(groups.iter().map(begin)),
            Vec::new(),
            Vec::new(),
        );
        for (group, (subscribed, mut page)) in groups.iter().zip(begun) {
            let load = async {
                if let Some(subscribed) = subscribed {
                    subscribed.await?;
                }
                let mut pins = Vec::new();
                while let Some(next) = page.take() {
                    let (cursor, fields) = next.await?;
                    page = (cursor != 0).then(|| self.page(&self.pins_key(group), cursor));
                    for (_, value) in fields {
                        match format::decode::<Stored>(&value) {
                            Ok((_, owner, _)) if self.nodes.is_or_was_me(owner.node) => {}
                            Ok(stored) if self.is_stale(&stored).await => {}
                            Ok((_, owner, Some(pin))) => pins.push((owner, pin)),
                            Ok((_, owner, None)) => marks.push((group, owner.node)),
                            Err(_) => {}
                        }
                    }
                }
                Ok(pins)
            };
            loaded.push(self.redis.unless_cut(load.await)?);
        }
        join_all(
            marks
                .into_iter()
                .map(|(group, node)| self.resume_publishing(group, node)),
        )
        .await;
        Ok(loaded)
    }

    async fn is_stale(&self, (epoch, owner, _): &Stored) -> bool {
        *epoch < self.nodes.epoch() || self.nodes.is_gone(owner.node).await
    }

    /// Removes the pins of dead nodes and earlier epochs. Their followers have had the farewells.
    pub async fn sweep(&self) -> Result<(), Unavailable> {
        let sweep_page = async |groups: Vec<String>| {
            let keys = Vec::from_iter(groups.iter().map(|it| self.redis.names.key(PINS, it)));
            let pages = try_join_all(keys.iter().map(|key| self.page(key, 0))).await?;
            for (key, (mut cursor, mut fields)) in keys.iter().zip(pages) {
                loop {
                    for (field, value) in fields {
                        if let Ok(stored) = format::decode(&value)
                            && self.is_stale(&stored).await
                        {
                            self.redis.write(command("HDEL", (key, field)));
                        }
                    }
                    if cursor == 0 {
                        break;
                    }
                    (cursor, fields) = self.page(key, cursor).await?;
                }
            }
            Ok(())
        };
        self.redis.scan_keys(PINS, sweep_page).await
    }
}
