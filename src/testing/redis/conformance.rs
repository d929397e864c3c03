//! Sends the same seeded commands to the stand-in and to a real Redis, and compares the answers,
//! the published messages and the data after each.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use redis::{Cmd, Connection, FromRedisValue, Msg, ToRedisArgs, Value};

use super::store::{Store, bulk, text};
use crate::cluster::Lua;

const STEPS: usize = 4_000;
const NODES: &[&str] = &["a", "b", "c"];
const EPOCHS: &[&str] = &["e1", "e2"];
const CHANNELS: &[&str] = &["deaths", "group", "node:a", "node:b"];
/// Connections on two nodes, which the last twelve characters name.
const OWNERS: &[&str] = &["xxxxxxxxxxaaaaaaaaaaaa", "yyyyyyyyyybbbbbbbbbbbb"];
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
        match subscribed {
            true => real.subscribe_resp3(channel).unwrap(),
            false => real.unsubscribe_resp3(channel).unwrap(),
        }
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
        let mut now = expected.as_ref().map(time_in).unwrap_or_default();
        if context.contains(Lua::ExtendLease.script().get_hash()) {
            // Only node "a" extends its lease, and by nothing, so the lease's end is the time.
            let lease: Option<String> = redis::cmd("HGET")
                .arg(("nodes", "a"))
                .query(&mut real)
                .unwrap();
            let ends = lease.and_then(|it| it.split_once(' ')?.0.parse().ok());
            now = Duration::from_millis(ends.unwrap_or_default());
        }
        let answer = store.execute(&command, now);
        assert_eq!(answer.map(sorted), expected.map(sorted), "{context}");
        assert_eq!(store.keys, dump(&mut real), "{context}");

        let messages = pushes.try_iter().filter_map(Msg::from_push_info);
        let message = |it: Msg| (1, it.get_channel().unwrap(), it.get_payload().unwrap());
        let mut messages = Vec::from_iter(messages.map(message));
        messages.sort();
        assert_eq!(std::mem::take(&mut store.published), messages, "{context}");
        keys_seen.extend(store.keys.keys().cloned());
    }
    assert_eq!(keys_seen.len(), 13, "the commands write every key");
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
        let (node, name) = (self.pick(NODES), self.pick(OWNERS));
        let written = self.pick(&["0", "0", "0", "1", "3"]);
        let [one, other] = [(); 2].map(|()| self.pick(&["", "1", "2"]));
        let score = self.pick(&["1", "2", "3", "inf"]);
        match self.0.random_range(0..34) {
            0..6 => {
                let run = self.pick(&["r1", "r1", "r1", "", "r2"]);
                let known = self.pick(&["", "e1", "e2"]);
                let epochs = (self.pick(EPOCHS), known, self.pick(&["-", "e1", "e2"]));
                let others = &NODES[..self.0.random_range(0..3)];
                let rest = (self.pick(LEASES), "node:", "deaths", written, others);
                let keys = ["writes", "cluster", "nodes", "unswept"];
                script(Lua::RenewLease, &keys, (node, run, epochs, rest))
            }
            6..9 => {
                let arguments = (node, name, one, other, self.pick(&["0", "1"]));
                script(Lua::SwapSeat, &["nodes", "seat", "seats-of"], arguments)
            }
            9..12 => {
                let announce = self.pick(&["always", "never", "if-changed"]);
                let arguments = (node, name, name, one, "group", other, announce);
                script(Lua::StorePin, &["nodes", "pins", "pins-of"], arguments)
            }
            12 | 13 => script(Lua::SuppressPublishing, &["pins"], (name, node, "group")),
            14 => script(
                Lua::RemoveEntity,
                &["entity"],
                (node, self.small(), self.small()),
            ),
            15 => command("PUBLISH", (self.pick(CHANNELS), name)),
            16 => command(self.pick(&["SADD", "SREM"]), ("unswept", node)),
            17 => command("HDEL", ("nodes", node)),
            18 => command(self.pick(&["HKEYS", "DEL"]), "pins"),
            19 => {
                let scans = [("SSCAN", "unswept"), ("ZSCAN", "denied")];
                let (verb, key) = scans[self.0.random_range(0..2)];
                command(verb, (key, 0, "COUNT", 500))
            }
            20 => command("ZADD", ("denied", score, name)),
            21 => script(Lua::RestoreDenials, &["denied"], (score, name, 2, "z")),
            23 | 24 => script(Lua::CountWrite, &["writes"], written),
            25 | 26 => {
                let arguments = ("a", self.pick(EPOCHS), written, 0);
                script(Lua::ExtendLease, &["writes", "cluster", "nodes"], arguments)
            }
            27 => script(Lua::ProbeMemory, &["writes"], &[""; 0]),
            28 | 29 => script(Lua::LoadPins, &["nodes", "none", "pins"], (0, &name[10..])),
            30 => {
                let arguments = (node, 1 + self.small(), self.small(), self.small());
                script(Lua::TakeEntity, &["entity"], arguments)
            }
            31 => {
                let arguments = (node, 1 + self.small(), self.small(), name, self.small());
                script(Lua::SaveEntity, &["entity"], arguments)
            }
            32 => command("GET", "seat"),
            22 => command("ZREM", ("denied", name)),
            _ => command("ZREMRANGEBYSCORE", ("denied", "-inf", 2)),
        }
    }
}

fn command(verb: &str, arguments: impl ToRedisArgs) -> Cmd {
    redis::cmd(verb).arg(arguments).clone()
}

fn script(lua: Lua, keys: &[&str], arguments: impl ToRedisArgs) -> Cmd {
    let keys = Vec::from_iter(keys.iter().map(ToString::to_string));
    lua.with_keys(&keys).arg(arguments).clone()
}

/// The time that the real Redis read, which a renewal returns and an entity's id implies.
fn time_in(answer: &Value) -> Duration {
    type Renewal = ((u64, u64), Value, Value, Value);
    Duration::from_micros(match (answer, Renewal::from_redis_value_ref(answer)) {
        (Value::Int(id), _) => *id as u64 * 10,
        (_, Ok(((seconds, micros), ..))) => seconds * 1_000_000 + micros,
        _ => 0,
    })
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
