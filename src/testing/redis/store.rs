//! What Redis holds, and the commands that a node sends it. It has no clock and does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::time::Duration;

use redis::{Script, Value};

/// A command's answer, or its error's code and text.
pub(super) type Reply = Result<Value, String>;
pub(super) type ClientId = u64;
pub(super) type Keys = BTreeMap<Vec<u8>, Fields>;
type Fields = BTreeMap<Vec<u8>, Vec<u8>>;

pub(super) const FULL: &str = "OOM command not allowed when used memory > 'maxmemory'.";

/// A string is kept as a hash with this one field.
pub(super) const STRING: &[u8] = b"";

#[derive(Default)]
pub(super) struct Store {
    /// Every type is kept as a hash: a set's values are empty, and a sorted set's are the scores.
    pub keys: Keys,
    pub subscribers: BTreeMap<Vec<u8>, BTreeSet<ClientId>>,
    /// When the strings that were set with `EX` expire. Other keys never do here.
    pub expiries: BTreeMap<Vec<u8>, Duration>,
    /// The receiver, channel and payload of each message that the caller has yet to send.
    pub published: Vec<(ClientId, Vec<u8>, Vec<u8>)>,
    pub is_full: bool,
}

impl Store {
    /// `now` is the time since 1970.
    pub fn execute(&mut self, words: &[&[u8]], now: Duration) -> Reply {
        for (key, _) in self.expiries.extract_if(.., |_, ends| *ends <= now) {
            self.keys.remove(&key);
        }
        if self.is_full && matches!(words[0], b"SET" | b"HSET" | b"SADD" | b"INCR") {
            return Err(FULL.to_owned());
        }
        self.execute_even_if_full(words, now)
    }

    pub fn execute_even_if_full(&mut self, words: &[&[u8]], now: Duration) -> Reply {
        Ok(match *words {
            [b"SCRIPT", b"LOAD", source] => bulk(Script::new(text(source)).get_hash()),
            [b"EVALSHA", hash, key_count, ref rest @ ..] => {
                let (keys, arguments) = rest.split_at(number(key_count));
                self.run_script(text(hash), keys, arguments, now)?
            }
            [b"SPUBLISH", channel, payload] => self.publish(channel, payload),
            [b"GET", key] => self.get(key, STRING).map_or(Value::Nil, bulk),
            [b"SET", key, value, ref options @ ..] => self.set(key, value, options, now),
            [b"INCR", key] => {
                let next = self.get(key, STRING).map_or(0, number::<usize>) + 1;
                self.insert(key, STRING, next.to_string());
                count(next)
            }
            [b"EXISTS", key] | [b"EXPIRE", key, _] => count(self.keys.contains_key(key)),
            [b"DEL", key] => count(self.keys.remove(key).is_some()),
            [b"SADD", key, member] => count(self.insert(key, member, b"")),
            [b"HSET", key, field, value] => count(self.insert(key, field, value)),
            [b"HDEL" | b"SREM", key, ref fields @ ..] => {
                count(fields.iter().filter(|it| self.remove(key, it)).count())
            }
            [b"HMGET" | b"ZMSCORE", key, ref fields @ ..] => {
                let value = |field: &&[u8]| self.get(key, field).map_or(Value::Nil, bulk);
                Value::Array(fields.iter().map(value).collect())
            }
            [b"ZCARD", key] => count(self.fields(key).len()),
            [b"HKEYS", key] => self.names_in(key),
            [b"HGETALL", key] => {
                let pair = |(name, value)| (bulk(name), bulk(value));
                Value::Map(self.fields(key).into_iter().map(pair).collect())
            }
            [b"SSCAN", key, ..] => only_page(self.names_in(key)),
            [b"HSCAN" | b"ZSCAN", key, ..] => {
                let fields = self.fields(key).into_iter();
                let flat = fields.flat_map(|(name, value)| [bulk(name), bulk(value)]);
                only_page(Value::Array(flat.collect()))
            }
            [b"ZREMRANGEBYSCORE", key, min, max] => {
                let range = number::<f64>(min)..=number(max);
                let members = self.fields(key).into_iter();
                let removed = members.filter(|(member, score)| {
                    range.contains(&number(score)) && self.remove(key, member)
                });
                count(removed.count())
            }
            _ => panic!("the test kit's Redis does not know {}", text(words[0])),
        })
    }

    pub fn set(&mut self, key: &[u8], value: &[u8], options: &[&[u8]], now: Duration) -> Value {
        let has = |option: &[u8]| options.contains(&option);
        let old = self.get(key, STRING).map(bulk);
        let is_set = if old.is_some() {
            !has(b"NX")
        } else {
            !has(b"XX")
        };
        if is_set {
            self.insert(key, STRING, value);
            match options {
                [.., b"EX", it] => self
                    .expiries
                    .insert(key.into(), now + Duration::from_secs(number(it))),
                _ => self.expiries.remove(key),
            };
        }
        let answer = if has(b"GET") {
            old
        } else {
            is_set.then_some(Value::Okay)
        };
        answer.unwrap_or(Value::Nil)
    }

    pub fn set_subscribed(&mut self, client: ClientId, channel: &[u8], subscribed: bool) {
        let clients = self.subscribers.entry(channel.to_vec()).or_default();
        if subscribed {
            clients.insert(client);
        } else {
            clients.remove(&client);
        }
        if clients.is_empty() {
            self.subscribers.remove(channel);
        }
    }

    pub fn unsubscribe_from_all(&mut self, client: ClientId) {
        self.subscribers.retain(|_, clients| {
            clients.remove(&client);
            !clients.is_empty()
        });
    }

    /// Gives the number of receivers.
    pub fn publish(&mut self, channel: &[u8], payload: &[u8]) -> Value {
        let clients = self.subscribers.get(channel).cloned().unwrap_or_default();
        let message = |client: &ClientId| (*client, channel.to_vec(), payload.to_vec());
        self.published.extend(clients.iter().map(message));
        count(clients.len())
    }

    /// The keys that do not expire.
    pub fn lasting(&self) -> Keys {
        let mut keys = self.keys.clone();
        keys.retain(|key, _| !self.expiries.contains_key(key));
        keys
    }

    pub fn get(&self, key: &[u8], field: &[u8]) -> Option<&[u8]> {
        Some(self.keys.get(key)?.get(field)?)
    }

    pub fn fields(&self, key: &[u8]) -> Fields {
        self.keys.get(key).cloned().unwrap_or_default()
    }

    pub fn names_in(&self, key: &[u8]) -> Value {
        Value::Array(self.fields(key).into_keys().map(bulk).collect())
    }

    /// Returns whether the field is new.
    pub fn insert(&mut self, key: &[u8], field: &[u8], value: impl AsRef<[u8]>) -> bool {
        let fields = self.keys.entry(key.to_vec()).or_default();
        fields.insert(field.into(), value.as_ref().into()).is_none()
    }

    /// Returns whether the field existed. A key goes with its last field.
    pub fn remove(&mut self, key: &[u8], field: &[u8]) -> bool {
        let removed = self.keys.get_mut(key).and_then(|it| it.remove(field));
        if self.keys.get(key).is_some_and(Fields::is_empty) {
            self.keys.remove(key);
        }
        removed.is_some()
    }
}

pub(super) fn bulk(bytes: impl Into<Vec<u8>>) -> Value {
    Value::BulkString(bytes.into())
}

pub(super) fn count(count: impl Into<usize>) -> Value {
    Value::Int(count.into() as i64)
}

pub(super) fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).expect("this argument is text")
}

pub(super) fn number<T: FromStr>(bytes: &[u8]) -> T {
    text(bytes).parse().ok().expect("this argument is a number")
}

/// A scan here gives everything at once, so its next cursor is 0.
pub(super) fn only_page(items: Value) -> Value {
    Value::Array(vec![bulk("0"), items])
}
