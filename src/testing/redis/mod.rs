//! An in-memory stand-in for Redis or a Redis Cluster, which runs on tokio's clock.
//!
//! This file has the shards, and `faults.rs` what befalls them. `cable.rs` is the network,
//! `store.rs` has the data and the commands, and `scripts.rs` the logic of our Lua scripts.

mod cable;
#[cfg(test)]
mod conformance;
mod faults;
mod scripts;
#[cfg(test)]
mod stalled_node;
mod store;

use std::collections::BTreeMap;
use std::time::Duration;

use redis::{Pipeline, PushInfo, PushKind, RedisResult, Value, parse_redis_value};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

pub(super) use self::cable::{Cable, CableState};
use self::store::{ClientId, Keys, Reply, Store, bulk, only_page};
use crate::cluster::redis::{Answers, SLOTS, Shard, slot_of, words};

/// What `TIME` reads at the start. It is fixed, so that a test gets the same ids in every run.
const START_TIME: Duration = Duration::from_secs(1_800_000_000);

/// The shards keep their data in one store, and each answers only for its own slots.
pub(super) struct MemoryRedis {
    started: Instant,
    store: Store,
    snapshot: Keys,
    primaries: Vec<Primary>,
    /// Each slot's shard, and the shard that has its keys.
    slots: Vec<(usize, usize)>,
    clients: BTreeMap<ClientId, Client>,
    last_client: ClientId,
}

#[derive(Clone, Default)]
struct Primary {
    is_stopped: bool,
    /// Counts the restarts and fail-overs. It is in the address and the `run_id`.
    run: u16,
}

/// Redis's end of a connection.
struct Client {
    shard: usize,
    cable: Cable,
    output: Outputs,
}

/// Messages and answers on their way to the node, each with the time at which it was sent.
type Outputs = mpsc::UnboundedSender<(Instant, Output)>;

enum Output {
    Message(PushInfo),
    Answer(oneshot::Sender<Answers>, Answers),
}

impl MemoryRedis {
    pub fn new(shards: usize) -> Self {
        let shard_of = |slot| slot * shards / usize::from(SLOTS);
        Self {
            started: Instant::now(),
            store: Store::default(),
            snapshot: Keys::default(),
            primaries: vec![Primary::default(); shards],
            slots: (0..SLOTS.into())
                .map(|it| (shard_of(it), shard_of(it)))
                .collect(),
            clients: BTreeMap::new(),
            last_client: 0,
        }
    }

    fn shard_of(&self, name: &[u8]) -> usize {
        self.slots[usize::from(slot_of(name))].0
    }

    /// While its slot moves, a key may be ahead of it.
    fn has_key(&self, shard: usize, key: &[u8]) -> bool {
        self.slots[usize::from(slot_of(key))].1 == shard
    }

    fn address(&self, shard: usize) -> String {
        format!("shard{shard}:{}", self.primaries[shard].run)
    }

    fn shards(&self) -> Vec<Shard> {
        let (mut shards, mut first) = (BTreeMap::<usize, Vec<_>>::new(), 0);
        let owners = if self.primaries.len() == 1 {
            vec![&self.slots[..]]
        } else {
            self.slots.chunk_by(|one, next| one.0 == next.0).collect()
        };
        for run in owners {
            let next = first + run.len() as u16;
            shards.entry(run[0].0).or_default().push(first..=next - 1);
            first = next;
        }
        let shard = |(index, slots)| Shard {
            address: self.address(index),
            slots,
        };
        shards.into_iter().map(shard).collect()
    }

    fn accept(&mut self, address: &str, cable: Cable, output: Outputs) -> Option<ClientId> {
        let is_it =
            |shard: &usize| self.address(*shard) == address && !self.primaries[*shard].is_stopped;
        let shard = (0..self.primaries.len()).find(is_it)?;
        self.last_client += 1;
        self.clients.insert(
            self.last_client,
            Client {
                shard,
                cable,
                output,
            },
        );
        Some(self.last_client)
    }

    fn disconnect(&mut self, chosen: impl Fn(ClientId, &Client) -> bool) {
        for (id, _) in self.clients.extract_if(.., |id, it| chosen(*id, it)) {
            self.store.unsubscribe_from_all(id);
        }
    }

    fn run_batch(&mut self, client: ClientId, batch: &Pipeline) -> Answers {
        let (mut answers, mut is_asking) = (Vec::new(), false);
        for command in batch.cmd_iter() {
            let words = Vec::from_iter(words(command));
            answers.push(self.execute(client, &words, is_asking).or_else(refusal));
            is_asking = words == [b"ASKING"];
        }
        for (client, channel, payload) in std::mem::take(&mut self.store.published) {
            let (kind, data) = (PushKind::SMessage, vec![bulk(channel), bulk(payload)]);
            self.send(client, Output::Message(PushInfo { kind, data }));
        }
        answers
    }

    fn execute(&mut self, client: ClientId, words: &[&[u8]], is_asking: bool) -> Reply {
        let shard = self.clients[&client].shard;
        let now = START_TIME + self.started.elapsed();
        let name = match *words {
            [b"ASKING"] => return Ok(Value::Okay),
            [b"INFO", ..] => {
                let id = self.address(shard).replace(':', "-");
                return Ok(bulk(format!(
                    "run_id:{id}\r\nmaxmemory_policy:noeviction\r\n"
                )));
            }
            [b"SCAN", _, b"MATCH", [prefix @ .., b'*'], ..] => {
                let is_found = |key: &&Vec<u8>| key.starts_with(prefix) && self.has_key(shard, key);
                let keys = self.store.keys.keys().filter(is_found);
                return Ok(only_page(Value::Array(keys.cloned().map(bulk).collect())));
            }
            [b"SCRIPT", ..] => None,
            [b"EVALSHA", _, _, name, ..] | [_, name, ..] => Some(name),
            _ => None,
        };
        if let Some(slot) = name.filter(|_| self.primaries.len() > 1).map(slot_of) {
            let (owner, has_keys) = self.slots[usize::from(slot)];
            let is_channel = matches!(words[0], b"SPUBLISH" | b"SSUBSCRIBE");
            if shard != owner && !(is_asking && shard == has_keys) {
                return Err(format!("MOVED {slot} {}", self.address(owner)));
            } else if shard != has_keys && !is_channel {
                return Err(format!("ASK {slot} {}", self.address(has_keys)));
            }
        }
        if let [b"SSUBSCRIBE", channel] = *words {
            self.store.set_subscribed(client, channel, true);
            return Ok(Value::Nil);
        }
        let (published, reply) = (self.store.published.len(), self.store.execute(words, now));
        // The subscribers are still on the slot's old shard.
        if is_asking && name.is_some_and(|it| self.shard_of(it) != shard) {
            self.store.published.truncate(published);
        }
        reply
    }

    fn send(&self, client: ClientId, output: Output) {
        // The node may have closed its end behind a paused cable.
        let _ = self.clients[&client].output.send((Instant::now(), output));
    }
}

fn refusal(text: String) -> RedisResult<Value> {
    parse_redis_value(format!("-{text}\r\n").as_bytes())?.extract_error()
}
