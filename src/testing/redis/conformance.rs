//! Sends the same seeded commands to the stand-in and to a real Redis, and compares the answers,
//! the published messages and the data after each.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use redis::{Cmd, Connection, FromRedisValue, Msg, Value};

use super::store::{Store, bulk, text};
use crate::cluster::redis::{Lua, command, words};

const STEPS: usize = 4_000;
const NODES: &[&str] = &["a", "b", "c"];
const CHANNELS: &[&str] = &["deaths", "group", "node:a", "node:b"];
/// In milliseconds. The short leases run out within a few steps.
const LEASES: &[&str] = &["0", "3", "12", "6000"];

#[test]
#[ignore = "needs redis-server; scripts/test runs it"]
fn the_stand_in_behaves_as_a_real_redis_does() {
    let folder = tempfile::tempdir().unwrap();
    let (_server, mut real) = start_redis(&folder.path().join("socket").to_string_lossy());
    let (push, pushes) = mpsc::channel();
    real.set_push_sender(push);
    for lua in Lua::ALL {
        lua.script().load(&mut real).unwrap();
    }
    let (mut store, mut dice) = (Store::default(), Dice(SeedableRng::seed_from_u64(1)));
    let mut keys_seen = BTreeSet::new();

    for step in 0..STEPS {
        if step % 40 == 0 {
            command("FLUSHALL", "SYNC").exec(&mut real).unwrap();
            store.keys.clear();
        }
        let (channel, subscribed) = (dice.pick(CHANNELS), dice.0.random());
        // The answer is a push, which the client passes on and does not wait for.
        let verb = match subscribed {
            true => "SSUBSCRIBE",
            false => "SUNSUBSCRIBE",
        };
        let mut change = command(verb, channel);
        change.set_no_response(true).exec(&mut real).unwrap();
        store.set_subscribed(1, channel.as_bytes(), subscribed);

        store.is_full = dice.0.random_ratio(1, 8);
        command("CONFIG", ("SET", "maxmemory", store.is_full))
            .exec(&mut real)
            .unwrap();

        let command = dice.command();
        let context = format!("step {step}: {}", text(&command.get_packed_command()));
        let expected = command.query::<Value>(&mut real);
        let expected = expected
            .map_err(|error| format!("{} {}", error.code().unwrap(), error.detail().unwrap()));
        let now = expected.as_ref().map(time_in).unwrap_or_default();
        store.expiries.clear();
        let answer = store.execute(&Vec::from_iter(words(&command)), now);
        assert_eq!(answer.map(sorted), expected.map(sorted), "{context}");
        assert_eq!(store.keys, dump(&mut real), "{context}");

        let messages = pushes.try_iter().filter_map(Msg::from_push_info);
        let message = |it: Msg| (1, it.get_channel().unwrap(), it.get_payload().unwrap());
        let mut messages = Vec::from_iter(messages.map(message));
        messages.sort();
        assert_eq!(std::mem::take(&mut store.published), messages, "{context}");
        keys_seen.extend(store.keys.keys().cloned());
    }
    assert_eq!(keys_seen.len(), 9, "the commands write every key");
}

struct Dice(Xoshiro256PlusPlus);

impl Dice {
    fn small(&mut self) -> u8 {
        self.0.random_range(0..3)
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.0.random_range(0..choices.len())]
    }

    fn command(&mut self) -> Cmd {
        let (node, name) = (self.pick(NODES), self.pick(&["x", "y", "z"]));
        let [one, other] = [(); 2].map(|()| self.pick(&["", "1", "2"]));
        let expiry = self.0.random_ratio(1, 3).then_some(("EX", 1000));
        match self.0.random_range(0..32) {
            0..7 => {
                // The epochs are the time, unless a node knows a later one.
                let known = self.pick(&["0", "9000000000000", "9000000000001", "9000000000002"]);
                let says = (
                    self.pick(&["0 f whole", "1 g partial"]),
                    known,
                    self.0.random_ratio(1, 6),
                );
                let run_ids = self.pick(&["", "", "r1", "r1 r2"]);
                let others = &NODES[..self.0.random_range(0..3)];
                let rest = (run_ids, self.pick(LEASES), "node:", "deaths", others);
                Lua::RenewLease.call(&["nodes", "cluster", "unswept"], (node, says, rest))
            }
            7..10 => Lua::Swap.call(&["owner"], (one, other, expiry)),
            10 => command("SET", ("owner", name, "NX", "GET", expiry)),
            11 => command("SET", ("owner", name, self.pick(&["NX", "XX"]))),
            12 => command("HSET", ("pins", name, one)),
            13 => Lua::force(&command("HSET", ("pins", name, one))),
            14 => command("HDEL", ("pins", name, "x?")),
            15 => Lua::SuppressPublishing.call(&["pins"], (name, node, "group")),
            16 => command("SPUBLISH", (self.pick(CHANNELS), name)),
            17 => {
                let entry = format!("{}{node}", self.pick(&["", "tidy "]));
                command(self.pick(&["SADD", "SREM"]), ("unswept", entry))
            }
            18 => command("HDEL", ("nodes", node)),
            19 => command(self.pick(&["HKEYS", "DEL", "EXISTS"]), "pins"),
            20 => {
                let scans = [("SSCAN", "unswept"), ("ZSCAN", "bans"), ("HSCAN", "pins")];
                let (verb, key) = scans[self.0.random_range(0..3)];
                command(verb, (key, 0, "COUNT", 500))
            }
            21..25 => {
                let count = self.0.random_range(0..4);
                let changes =
                    Vec::from_iter([name, "user:8", "user:9"][..count].iter().map(|it| {
                        let (ends, at) = (self.pick(&["1", "3", "inf"]), self.0.random_range(0..4));
                        (*it, if at > 0 && one.is_empty() { "" } else { ends }, at)
                    }));
                let arguments = (self.0.random_ratio(1, 4), 2, changes);
                Lua::StoreBans.call(&["bans", "ban-changes"], arguments)
            }
            25 => command("ZREMRANGEBYSCORE", ("bans", "-inf", 2)),
            26 => command("INCR", "writes"),
            27 => command("GET", "owner"),
            28 => command("ZCARD", "bans"),
            29 => Lua::RemoveEntity.call(&["entity"], (node, self.small(), self.small())),
            30 => Lua::TakeEntity.call(
                &["entity"],
                (node, 1 + self.small(), self.small(), self.small()),
            ),
            _ => Lua::SaveEntity.call(
                &["entity"],
                (node, 1 + self.small(), self.small(), name, self.small()),
            ),
        }
    }
}

/// The time that the real Redis read, which a renewal returns.
fn time_in(answer: &Value) -> Duration {
    type Renewal = ((u64, u64), Value, Value, Value);
    let (seconds, micros) = Renewal::from_redis_value_ref(answer).map_or((0, 0), |it| it.0);
    Duration::from_micros(seconds * 1_000_000 + micros)
}

/// Redis promises no order within a hash or a set.
fn sorted(value: Value) -> Value {
    let (Value::Array(items) | Value::Set(items)) = value else {
        return value;
    };
    let mut items = Vec::from_iter(items.into_iter().map(sorted));
    items.sort_by_key(|item| format!("{item:?}"));
    Value::Array(items)
}

/// A real Redis's data, in the form in which the stand-in keeps it.
fn dump(real: &mut Connection) -> BTreeMap<Vec<u8>, BTreeMap<Vec<u8>, Vec<u8>>> {
    let mut ask = |verb: &str, arguments: &[&str]| -> Vec<String> {
        let answer = match command(verb, arguments).query(real).unwrap() {
            Value::Array(page) if verb.ends_with("SCAN") => page[1].clone(),
            Value::SimpleString(status) => Value::Array(vec![bulk(status)]),
            answer => answer,
        };
        Vec::from_redis_value(answer).unwrap()
    };
    let keys = ask("KEYS", &["*"]).into_iter().map(|key| {
        let flat = match &*ask("TYPE", &[&key])[0] {
            "string" => vec![String::new(), ask("MGET", &[&key]).remove(0)],
            "hash" => ask("HSCAN", &[&key, "0"]),
            "zset" => ask("ZSCAN", &[&key, "0"]),
            _ => {
                let members = ask("SMEMBERS", &[&key]).into_iter();
                members.flat_map(|it| [it, String::new()]).collect()
            }
        };
        let field = |pair: &[String]| (pair[0].clone().into(), pair[1].clone().into());
        (key.into(), flat.chunks(2).map(field).collect())
    });
    keys.collect()
}

pub(super) struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Set `REDIS_SERVER` to try another server, such as Valkey.
pub(super) fn start_redis(socket: &str) -> (KillOnDrop, Connection) {
    let program = std::env::var("REDIS_SERVER").unwrap_or("redis-server".to_owned());
    let server = Command::new(program)
        .args(["--port", "0", "--save", "", "--unixsocket", socket])
        .stdout(Stdio::piped())
        .spawn();
    let mut server = KillOnDrop(server.expect("redis-server is installed"));
    let mut log = BufReader::new(server.0.stdout.take().unwrap()).lines();
    let is_ready = |line: String| line.to_lowercase().contains("ready to accept connections");
    assert!(log.any(|line| is_ready(line.unwrap())), "Redis starts");
    // Redis stops once its log fills the pipe.
    std::thread::spawn(move || log.count());
    let client = redis::Client::open(format!("redis+unix://{socket}?protocol=resp3"));
    (server, client.unwrap().get_connection().unwrap())
}
