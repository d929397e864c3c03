//! The logic of the Lua scripts in `cluster/scripts`, whose comments explain it.
//!
//! `conformance.rs` checks each function here against its script on a real Redis.

use std::time::Duration;

use redis::Value;

use super::store::{FULL, Reply, STRING, Store, bulk, count, number, text};
use crate::cluster::Lua;

const NO_LEASE: &str = "NOLEASE this node has no lease";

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
            Lua::ExtendLease => Ok(self.extend_lease(first(keys), first(arguments), now)),
            Lua::CountWrite => self.count_write(keys[0], arguments[0]),
            Lua::ProbeMemory if self.is_full => Err(FULL.to_owned()),
            Lua::ProbeMemory => Ok(count(true)),
            Lua::LoadPins => Ok(self.load_pins(keys[0], &keys[1..], arguments[1])),
            Lua::RestoreDenials => Ok(self.restore_denials(keys[0], arguments)),
            Lua::SwapSeat => self.swap_seat(first(keys), first(arguments)),
            Lua::StorePin => self.store_pin(first(keys), first(arguments)),
            Lua::TakeEntity => Ok(self.take_entity(keys[0], first(arguments))),
            Lua::SaveEntity => Ok(self.save_entity(keys[0], first(arguments))),
            Lua::RemoveEntity => Ok(self.remove_entity(keys[0], first(arguments))),
            Lua::SuppressPublishing => Ok(self.suppress_publishing(keys[0], first(arguments))),
        }
    }

    fn renew_lease(&mut self, keys: [&[u8]; 4], arguments: &[&[u8]], time: Duration) -> Value {
        let [writes, cluster, nodes, unswept] = keys;
        let [me, run, fresh_epoch, known_epoch, restored_epoch] = first(arguments);
        let [lease, node_channel, dead_channel, written] = first(&arguments[5..]);
        let (now, lease) = (time.as_millis() as i64, number::<i64>(lease));
        let grant = |store: &mut Self, node: &[u8], ends: i64, restored: &str| {
            store.insert(nodes, node, format!("{ends} {restored}"));
        };

        let is_another_run = !run.is_empty() && self.get(cluster, b"run") != Some(run);
        let mut lost_data = self.get(cluster, b"epoch").is_none() || is_another_run;
        if self.is_rewound(writes, written) {
            let is_expected = self.get(nodes, me).is_some_and(|it| it.ends_with(b"?"));
            lost_data |= !is_expected || self.get(cluster, b"epoch") == Some(known_epoch);
            self.insert(writes, STRING, written);
        }
        let stored_epoch = self.get(cluster, b"epoch").filter(|_| !lost_data);
        let epoch = stored_epoch.unwrap_or(fresh_epoch).to_vec();
        let last_renewal = self.get(cluster, b"beat").map_or(now, number);
        let answer = |live: Vec<Value>, unswept: Value| {
            let time = [time.as_secs(), time.subsec_micros().into()];
            let time = Value::Array(time.map(|part| bulk(part.to_string())).into());
            Value::Array(vec![time, bulk(&*epoch), Value::Array(live), unswept])
        };
        if epoch == known_epoch && self.get(nodes, me).is_none() {
            return answer(Vec::new(), Value::Array(Vec::new()));
        }
        self.insert(cluster, b"epoch", &epoch);
        if !run.is_empty() {
            self.insert(cluster, b"run", run);
        }
        self.insert(cluster, b"beat", now.to_string());

        let mut expected = Vec::new();
        if epoch != known_epoch {
            expected.extend(arguments[9..].iter().map(|node| node.to_vec()));
        }
        if lost_data && known_epoch.is_empty() {
            let channels = self.subscribers.keys();
            expected.extend(channels.filter_map(|it| Some(it.strip_prefix(node_channel)?.into())));
        }
        for node in expected {
            if self.get(nodes, &node).is_none() {
                grant(self, &node, now + lease, "?");
            }
        }
        grant(self, me, now + lease, text(restored_epoch));

        let silence = now - last_renewal;
        let mut live = Vec::new();
        for (node, value) in self.fields(nodes) {
            let (ends, restored) = text(&value).split_once(' ').expect("a lease");
            let restored = if lost_data && node != me {
                "?"
            } else {
                restored
            };
            let mut ends: i64 = number(ends.as_bytes());
            if lost_data {
                ends = now + lease;
            } else if silence > lease / 3 {
                ends = (ends + silence).min(now + lease);
            }
            if ends >= now {
                grant(self, &node, ends, restored);
                let is_restored = count(restored.as_bytes() == epoch);
                live.push(Value::Array(vec![bulk(node), is_restored]));
            } else {
                self.remove(nodes, &node);
                self.insert(unswept, &node, b"");
                self.publish(dead_channel, &node);
            }
        }
        answer(live, self.names_in(unswept))
    }

    fn is_rewound(&self, writes: &[u8], written: &[u8]) -> bool {
        self.get(writes, STRING).map_or(0, number::<u64>) < number(written)
    }

    fn count_write(&mut self, writes: &[u8], written: &[u8]) -> Reply {
        if self.is_rewound(writes, written) {
            return Err("REWOUND Redis has lost writes of this node".to_owned());
        }
        let next = self.get(writes, STRING).map_or(0, number::<usize>) + 1;
        self.insert(writes, STRING, next.to_string());
        Ok(count(next))
    }

    fn extend_lease(&mut self, keys: [&[u8]; 3], arguments: [&[u8]; 4], now: Duration) -> Value {
        let ([writes, cluster, nodes], [me, epoch, written, lease]) = (keys, arguments);
        let held = self.get(nodes, me).and_then(|it| text(it).split_once(' '));
        let is_sound =
            self.get(cluster, b"epoch") == Some(epoch) && !self.is_rewound(writes, written);
        let Some((_, restored)) = held.filter(|(_, restored)| is_sound && *restored != "?") else {
            return count(false);
        };
        let extended = format!("{} {restored}", now.as_millis() + number::<u128>(lease));
        self.insert(nodes, me, extended);
        count(true)
    }

    /// Like a scan here, this gives everything at once.
    fn load_pins(&self, nodes: &[u8], groups: &[&[u8]], mine: &[u8]) -> Value {
        let mut found = Vec::new();
        for (index, group) in groups.iter().enumerate() {
            for (field, value) in self.fields(group) {
                if field.get(10..22) != Some(mine) {
                    let is_mark = count(field.ends_with(b"?"));
                    found.push(Value::Array(vec![count(index), is_mark, bulk(value)]));
                }
            }
        }
        let live = self.names_in(nodes);
        Value::Array(vec![
            count(groups.len()),
            bulk("0"),
            live,
            Value::Array(found),
        ])
    }

    fn restore_denials(&mut self, denied: &[u8], pairs: &[&[u8]]) -> Value {
        let added = pairs.as_chunks().0.iter().filter(|[score, member]| {
            let is_greater = |old: &[u8]| number::<f64>(score) > number(old);
            self.get(denied, member).is_none_or(is_greater) && self.insert(denied, member, score)
        });
        count(added.count())
    }

    fn swap_seat(&mut self, [nodes, seat, index]: [&[u8]; 3], arguments: [&[u8]; 5]) -> Reply {
        let [me, user, expected, new, seated_here] = arguments;
        let lease = self.get(nodes, me);
        if lease.is_none_or(|lease| lease.ends_with(b"?")) {
            return Err(NO_LEASE.to_owned());
        }
        let current = self.get(seat, STRING).unwrap_or_default();
        if current != expected {
            return Ok(bulk(current));
        }
        match new {
            b"" => self.remove(seat, STRING),
            _ => self.insert(seat, STRING, new),
        };
        match seated_here {
            b"1" => self.insert(index, user, b""),
            _ => self.remove(index, user),
        };
        Ok(Value::Nil)
    }

    fn store_pin(&mut self, [nodes, pins, index]: [&[u8]; 3], arguments: [&[u8]; 7]) -> Reply {
        let [me, owner, entry, value, channel, message, announce] = arguments;
        if self.get(nodes, me).is_none() {
            return Err(NO_LEASE.to_owned());
        }
        if announce == b"if-changed" && self.get(pins, owner) == Some(value) {
            return Ok(count(false));
        }
        if value.is_empty() {
            self.remove(pins, owner);
            self.remove(pins, &[owner, b"?"].concat());
            self.remove(index, entry);
        } else {
            self.insert(pins, owner, value);
            self.insert(index, entry, b"");
        }
        Ok(match announce {
            b"never" => count(false),
            _ => self.publish(channel, message),
        })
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
