//! The logic of the Lua scripts of `cluster`, whose comments explain it.
//!
//! `conformance.rs` checks each function here against its script on a real Redis.

use std::time::Duration;

use redis::Value;

use super::store::{Reply, STRING, Store, bulk, count, number, text};
use crate::cluster::redis::Lua;

impl Store {
    pub fn run_script(
        &mut self,
        hash: &str,
        keys: &[&[u8]],
        arguments: &[&[u8]],
        now: Duration,
    ) -> Reply {
        let has_hash = |lua: &Lua| lua.script().get_hash() == hash;
        match Lua::ALL.into_iter().find(has_hash).expect("a known script") {
            Lua::RenewLease => Ok(self.renew_lease(first(keys), arguments, now)),
            Lua::Force => {
                let (first, second) = arguments[1..].split_at(number(arguments[0]));
                let answer = self.execute_even_if_full(first, now);
                if !second.is_empty() {
                    self.execute_even_if_full(second, now)?;
                }
                answer
            }
            Lua::Swap => Ok(self.swap(keys[0], arguments, now)),
            Lua::StoreBans => Ok(self.store_bans(first(keys), arguments)),
            Lua::SuppressPublishing => Ok(self.suppress_publishing(keys[0], first(arguments))),
            Lua::TakeEntity => Ok(self.take_entity(keys[0], first(arguments))),
            Lua::SaveEntity => Ok(self.save_entity(keys[0], first(arguments))),
            Lua::RemoveEntity => Ok(self.remove_entity(keys[0], first(arguments))),
        }
    }

    fn renew_lease(&mut self, keys: [&[u8]; 3], arguments: &[&[u8]], time: Duration) -> Value {
        let [nodes, cluster, unswept] = keys;
        let [
            me,
            says,
            known,
            saw_loss,
            run_ids,
            lease,
            node_channel,
            dead_channel,
        ] = first(arguments);
        let (now, lease, known) = (
            time.as_millis() as i64,
            number::<i64>(lease),
            number::<i64>(known),
        );
        let grant = |store: &mut Self, node: &[u8], ends: i64, says: &str| {
            store.insert(nodes, node, format!("{ends} {says}"));
        };

        let mut epoch = self.get(cluster, b"epoch").map_or(0, number::<i64>);
        let silence = now - self.get(cluster, b"beat").map_or(now, number);
        let mut lost_data = epoch == 0 || epoch < known || (saw_loss == b"1" && epoch == known);
        for id in text(run_ids).split_whitespace() {
            lost_data |= self.insert(cluster, id.as_bytes(), b"");
        }
        let is_first = epoch == 0 && known == 0;
        if lost_data {
            epoch = now.max(epoch + 1).max(known + 1);
        }
        if lost_data && !is_first {
            self.insert(unswept, format!("epoch {epoch}").as_bytes(), b"");
        }
        let answer = |live: Vec<Value>, unswept: Value| {
            let time = [time.as_secs(), time.subsec_micros().into()];
            let time = Value::Array(time.map(|part| bulk(part.to_string())).into());
            Value::Array(vec![time, Value::Int(epoch), Value::Array(live), unswept])
        };
        if epoch == known && self.get(nodes, me).is_none() {
            return answer(Vec::new(), Value::Array(Vec::new()));
        }
        self.insert(cluster, b"epoch", epoch.to_string());
        self.insert(cluster, b"beat", now.to_string());

        let mut expected = Vec::new();
        if epoch != known {
            expected.extend(arguments[8..].iter().map(|node| node.to_vec()));
        }
        if lost_data && known == 0 {
            let channels = self.subscribers.keys();
            expected.extend(channels.filter_map(|it| Some(it.strip_prefix(node_channel)?.into())));
        }
        for node in expected {
            let is_listed = |mark: &[u8]| self.get(unswept, &[mark, &node].concat()).is_some();
            if self.get(nodes, &node).is_none() && !is_listed(b"") && !is_listed(b"tidy ") {
                grant(self, &node, now + lease, "0");
            }
        }
        grant(self, me, now + lease, text(says));

        let mut live = Vec::new();
        for (node, value) in self.fields(nodes) {
            let (ends, says) = text(&value).split_once(' ').expect("a lease");
            let mut ends: i64 = number(ends.as_bytes());
            if lost_data {
                ends = now + lease;
            } else if silence > lease / 3 {
                ends = (ends + silence).min(now + lease);
            }
            if ends >= now {
                grant(self, &node, ends, says);
                live.push(Value::Array(vec![bulk(node), bulk(says)]));
            } else {
                self.remove(nodes, &node);
                self.insert(unswept, &node, b"");
                self.publish(dead_channel, &node);
            }
        }
        answer(live, self.names_in(unswept))
    }

    fn swap(&mut self, key: &[u8], arguments: &[&[u8]], now: Duration) -> Value {
        let ([expected, new], current) =
            (first(arguments), self.get(key, STRING).unwrap_or_default());
        if current != expected {
            return bulk(current);
        } else if new.is_empty() {
            self.remove(key, STRING);
        } else if new != current {
            self.set(key, new, &arguments[2..], now);
        }
        Value::Nil
    }

    fn store_bans(&mut self, [bans, changes]: [&[u8]; 2], arguments: &[&[u8]]) -> Value {
        let ([is_new, kept], mut newest) = (first(arguments), 0);
        for [name, ends, at] in arguments[2..].as_chunks().0 {
            let (mut at, last) = (number::<u64>(at), self.get(changes, name).map_or(0, number));
            if is_new == b"1" {
                at = at.max(last + 1);
                newest = at;
            }
            let is_longer = |old: &[u8]| number::<f64>(ends) > number(old);
            if at == 0 && last == 0 && self.get(bans, name).is_none_or(is_longer) {
                self.insert(bans, name, ends);
            } else if at > last {
                self.insert(changes, name, at.to_string());
                match ends.is_empty() {
                    true => self.remove(bans, name),
                    false => self.insert(bans, name, ends),
                };
            }
        }
        let ranked = self.fields(changes).into_iter();
        let mut ranked = Vec::from_iter(ranked.map(|(name, at)| (number::<u64>(&at), name)));
        ranked.sort_unstable();
        for (_, name) in ranked.into_iter().rev().skip(number(kept)) {
            self.remove(changes, &name);
        }
        Value::Int(newest as i64)
    }

    fn take_entity(
        &mut self,
        key: &[u8],
        [node, epoch, seen_epoch, seen_save]: [&[u8]; 4],
    ) -> Value {
        let field = |name: &[u8]| self.get(key, name).unwrap_or(b"0");
        let is_taken = (field(b"node"), field(b"epoch")) == (node, epoch);
        let is_as_seen = (field(b"epoch"), field(b"save")) == (seen_epoch, seen_save);
        if is_as_seen && !is_taken {
            self.insert(key, b"node", node);
            self.insert(key, b"epoch", epoch);
            self.insert(key, b"save", b"0");
        }
        count(is_taken || is_as_seen)
    }

    fn save_entity(&mut self, key: &[u8], arguments: [&[u8]; 5]) -> Value {
        let [_, epoch, save, _, writes_back] = arguments;
        let field = |name: &[u8]| self.get(key, name).map_or(0, number::<u64>);
        let (stored, new) = (
            (field(b"epoch"), field(b"save")),
            (number(epoch), number(save)),
        );
        if stored.0 > new.0 {
            return Value::Int(-1);
        } else if stored.0 < new.0 && writes_back != b"1" {
            return Value::Int(0);
        } else if stored < new {
            for (name, value) in ["node", "epoch", "save", "snapshot"].iter().zip(arguments) {
                self.insert(key, name.as_bytes(), value);
            }
        }
        Value::Int(1)
    }

    fn remove_entity(&mut self, key: &[u8], [node, epoch, or_older]: [&[u8]; 3]) -> Value {
        let stored = self.get(key, b"epoch");
        let is_older = stored.is_some_and(|it| number::<u64>(it) < number(epoch));
        let is_same = (self.get(key, b"node"), stored) == (Some(node), Some(epoch));
        let is_meant = is_same || (or_older == b"1" && is_older);
        count(is_meant && self.keys.remove(key).is_some())
    }

    fn suppress_publishing(&mut self, pins: &[u8], [owner, mark, channel]: [&[u8]; 3]) -> Value {
        let suppress = !self.subscribers.contains_key(channel) && self.get(pins, owner).is_some();
        if suppress {
            self.insert(pins, &[owner, b"?"].concat(), mark);
        }
        count(suppress)
    }
}

fn first<'a, const N: usize>(words: &[&'a [u8]]) -> [&'a [u8]; N] {
    *words.first_chunk().expect("the script has its arguments")
}
