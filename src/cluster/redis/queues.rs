//! What waits to be written to each shard.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use redis::{Cmd, RedisError, Value};
use tokio::sync::Notify;

use super::Fault;
use super::slots::{SlotMap, subject, words};
use crate::backplane::Unavailable;

const BATCH: usize = 512;
/// While a slot changes hands, two shards may each name the other for a moment.
const MAX_REDIRECTIONS: u8 = 16;

pub(super) enum Operation {
    Command(Cmd),
    Unsubscribe(String),
    /// Is done when everything before it is.
    Barrier,
}

/// An operation that is dropped counts as lost.
pub(super) struct Queued {
    operation: Operation,
    /// Follows the operation's command, wherever that is redirected.
    pub second: Option<Cmd>,
    /// Its key has moved ahead of its slot, so it must follow `ASKING`.
    pub is_asking: bool,
    /// It may wait a moment for others to share its batch.
    pub can_wait: bool,
    redirections: u8,
    then: Option<Box<dyn FnOnce(Option<Value>) + Send>>,
}

impl Queued {
    pub fn new(operation: Operation) -> Self {
        Self {
            operation,
            second: None,
            is_asking: false,
            can_wait: false,
            redirections: 0,
            then: None,
        }
    }

    pub fn then(mut self, then: impl FnOnce(Option<Value>) + Send + 'static) -> Self {
        self.then = Some(Box::new(then));
        self
    }

    pub fn answer(mut self, answer: Value) {
        if let Some(then) = self.then.take() {
            then(Some(answer));
        }
    }

    pub fn command(&self) -> Option<&Cmd> {
        match &self.operation {
            Operation::Command(command) => Some(command),
            _ => None,
        }
    }

    pub fn unsubscribes_from(&self) -> Option<&String> {
        match &self.operation {
            Operation::Unsubscribe(channel) => Some(channel),
            _ => None,
        }
    }

    fn subject(&self) -> Option<&[u8]> {
        let channel = self.unsubscribes_from().map(String::as_bytes);
        channel.or_else(|| self.command().map(subject))
    }

    fn size(&self) -> usize {
        let words = self
            .command()
            .into_iter()
            .chain(&self.second)
            .flat_map(words);
        size_of::<Self>() + words.map(<[u8]>::len).sum::<usize>()
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        if let Some(then) = self.then.take() {
            then(None);
        }
    }
}

#[derive(Default)]
pub(super) struct Queues {
    /// Empty from a cut until the node has connected again.
    pub shards: Vec<ShardQueue>,
    pub slots: SlotMap,
    pub bytes: usize,
    pub redirections: u64,
    /// Why the connections were cut, until the writers have seen it.
    pub fault: Option<Fault>,
    /// The shards that redirections have named. Redis does not list one that has no slot yet.
    pub named: BTreeSet<String>,
}

#[derive(Default)]
pub(super) struct ShardQueue {
    pub address: String,
    pub is_away: bool,
    pub has_slots: bool,
    pub has_work: Arc<Notify>,
    pub queue: VecDeque<Queued>,
}

impl Queues {
    pub fn is_open(&self) -> bool {
        !self.shards.is_empty()
    }

    /// False if they were closed already.
    pub fn close(&mut self, fault: Fault) -> bool {
        let was_open = self.is_open();
        if was_open {
            (self.shards, self.bytes, self.fault) = (Vec::new(), 0, Some(fault));
        }
        was_open
    }

    /// The shards that are not away, and the count of redirections so far.
    pub fn reachable(&self) -> Result<(Vec<usize>, u64), Unavailable> {
        let shards = (0..self.shards.len()).filter(|index| !self.shards[*index].is_away);
        let reachable = (shards.collect(), self.redirections);
        self.is_open().then_some(reachable).ok_or(Unavailable)
    }

    pub fn route(&self, name: &[u8]) -> Option<usize> {
        let index = self.slots.shard_of(name);
        (!self.shards.get(index)?.is_away).then_some(index)
    }

    /// Without a `shard`, the operation goes by its key. Returns the bytes that wait.
    pub fn push(&mut self, shard: Option<usize>, queued: Queued) -> usize {
        let index = shard.or_else(|| self.route(queued.subject()?));
        let shard = index.and_then(|index| self.shards.get_mut(index));
        if let Some(shard) = shard.filter(|shard| !shard.is_away) {
            self.bytes += queued.size();
            if !queued.can_wait || shard.queue.len().is_multiple_of(BATCH) {
                shard.has_work.notify_one();
            }
            shard.queue.push_back(queued);
        }
        self.bytes
    }

    /// Whether all that is queued for the shard may wait for more.
    pub fn can_wait(&self, shard: usize) -> bool {
        let queue = self.shards.get(shard).map(|it| &it.queue);
        queue.is_some_and(|it| it.len() < BATCH && it.iter().all(|queued| queued.can_wait))
    }

    /// Either only unsubscriptions, or none.
    pub fn next_batch(&mut self, shard: usize) -> Vec<Queued> {
        let Some(ShardQueue { queue, .. }) = self.shards.get_mut(shard) else {
            return Vec::new();
        };
        let kind = |queued: &Queued| queued.unsubscribes_from().is_some();
        let alike = queue.iter().take_while(|it| kind(it) == kind(&queue[0]));
        let count = alike.take(BATCH).count();
        let batch = Vec::from_iter(queue.drain(..count));
        self.bytes -= batch.iter().map(Queued::size).sum::<usize>();
        batch
    }

    /// Passes on the commands of a batch that `from` has answered with `MOVED` or `ASK`. What is
    /// still queued for a slot that has moved follows them, so the order holds.
    pub fn redirect(
        &mut self,
        from: usize,
        redirected: Vec<(Queued, RedisError)>,
    ) -> Result<(), Fault> {
        for (mut queued, redirection) in redirected {
            let to = self.target_of(&redirection, from)?;
            (queued.is_asking, self.redirections) =
                (redirection.code() == Some("ASK"), self.redirections + 1);
            queued.redirections += 1;
            // A shard's writes are counted under one of its slots, so it must be opened anew.
            let is_first_slot = !queued.is_asking && !self.shards[to].has_slots;
            if is_first_slot || queued.redirections > MAX_REDIRECTIONS {
                return Err("slots are moving".into());
            }
            if let Some(name) = queued.subject().filter(|_| !queued.is_asking) {
                self.slots.assign(name, to);
            }
            self.push(Some(to), queued);
        }
        let waiting = self.shards.get_mut(from).map(|it| &mut it.queue);
        for queued in waiting.map(std::mem::take).unwrap_or_default() {
            self.bytes -= queued.size();
            let is_scan = |command| words(command).next() == Some(b"SCAN");
            let stays = queued.subject().is_none()
                || queued.is_asking
                || queued.command().is_some_and(is_scan);
            self.push(stays.then_some(from), queued);
        }
        Ok(())
    }

    fn target_of(&mut self, redirection: &RedisError, from: usize) -> Result<usize, Fault> {
        let (mut address, _slot) = redirection
            .redirect_node()
            .map(|(address, slot)| (address.to_owned(), slot))
            .ok_or("a redirection names no shard")?;
        // A shard that does not know its own host names only the port.
        if address.starts_with(':')
            && let Some((host, _)) = self
                .shards
                .get(from)
                .and_then(|it| it.address.rsplit_once(':'))
        {
            address.insert_str(0, host);
        }
        let is_it = |shard: &ShardQueue| shard.address == address && !shard.is_away;
        self.shards.iter().position(is_it).ok_or_else(|| {
            let fault = Fault::from(&*format!("a slot has moved to {address}"));
            self.named.insert(address);
            fault
        })
    }
}
