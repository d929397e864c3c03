// Redis as people run it: behind Sentinel, with an ACL, full, unable to save, or shared with a newer release.

import assert from "node:assert/strict";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";

import { TOGETHER, finishUncut, goOnline, onlooker, operate, readiness } from "./helpers/cluster.js";
import { settled, startCluster, startNode } from "./helpers/cluster.js";
import { login } from "./helpers/device.js";
import { eventually } from "./helpers/inbox.js";
import { gather, startMatch, values } from "./helpers/osu.js";
import { Program, freePort, installed, scratchDirectory } from "./helpers/program.js";
import { LEAST_ACL, startRedis } from "./helpers/redis.js";
import { Oneseat } from "./helpers/server.js";
import { tokenFor } from "./helpers/tokens.js";
import { bearer, negotiate } from "./helpers/wire.js";

const { play, frames, hasBeatmap, inLobby } = values("messagepack");
const RECORD = "oneseat:v2:owner:13";
const statusFor = async (node, user) => (await negotiate(node, bearer(tokenFor(user)))).status;
const whyNotReady = async (node) => (await node.admin("/readyz")).text();

async function startPlaying(t, nodes) {
  const players = [await login(t, nodes[0], 1), await login(t, nodes[1], 2)];
  await gather(...players);
  await startMatch(...players);
  return players;
}

async function assertStops(t, url, ...words) {
  const listeners = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"];
  const server = new Oneseat(t, ["serve", "--dev", ...listeners, "--redis-url", url]);
  assert.notEqual(await server.exited(), 0);
  await server.logged(...words);
}

async function urlWith(redis, rules) {
  await redis.call("ACL", "SETUSER", "oneseat", "on", ">secret", ...rules);
  return `redis://oneseat:secret@127.0.0.1:${redis.port}`;
}

async function startReplica(t, primary) {
  await primary.call("CONFIG", "SET", "repl-diskless-sync-delay", 0);
  const replica = await startRedis(t, ["--replicaof", "127.0.0.1", primary.port]);
  await replica.program.logged("Finished with success");
  return replica;
}

describe("a Redis that refuses", TOGETHER, () => {
  test("when it is full, players carry on and newcomers are told why", async (t) => {
    const { redis, nodes } = await startCluster(t, 2);
    const players = await startPlaying(t, nodes);
    const watcher = await onlooker(t, nodes[1], 99);

    await redis.call("CONFIG", "SET", "maxmemory", 1);

    await readiness(nodes[0], 503);
    assert.match(await whyNotReady(nodes[0]), /Redis is full/);
    await nodes[0].logged("Redis is full");
    assert.equal(await statusFor(nodes[0], 13), 503);
    await assert.rejects(operate(nodes[0], "PUT", "/users/13/ban"), /refused/);
    await goOnline(players[0]);
    await watcher.metadata.next("UserPresenceUpdated", 1);
    await assert.rejects(players[0].multiplayer.invoke("TransferHost", 2), /Redis is full/);
    assert.deepEqual(nodes[0].lines("calls wait"), []);
    await redis.call("CONFIG", "SET", "maxmemory", 0);
    for (const node of nodes) await readiness(node, 200);
    await finishUncut(players);
  });

  test("when it cannot save, nodes name that and wait", async (t) => {
    const directory = join(scratchDirectory(), "data");
    mkdirSync(directory);
    const redis = await startRedis(t, ["--dir", directory, "--save", "3600", "1"]);
    const nodes = [await startNode(t, redis.url), await startNode(t, redis.url)];
    const players = await startPlaying(t, nodes);

    rmSync(directory, { recursive: true });
    await redis.call("BGSAVE");

    await nodes[0].logged("cannot save", "MISCONF");
    assert.match(await whyNotReady(nodes[0]), /Redis cannot save/);
    await redis.call("CONFIG", "SET", "stop-writes-on-bgsave-error", "no");
    await settled(redis, ...nodes);
    await finishUncut(players);
  });

  test("a node that starts while a script keeps it busy waits", async (t) => {
    const redis = await startRedis(t, ["--busy-reply-threshold", 10]);
    new Program(t, [installed("redis-cli"), "-p", redis.port, "EVAL", "while true do end", 0]);
    await redis.program.logged("Slow script detected");

    const nodes = [await startNode(t, redis.url), await startNode(t, `${redis.url}/1`)];

    for (const node of nodes) assert.match(await whyNotReady(node), /Redis is busy/);
    new Program(t, [installed("redis-cli"), "-p", redis.port, "SCRIPT", "KILL"]);
    for (const node of nodes) await readiness(node, 200);
  });

  test("a policy that evicts stops a server from starting, and one that runs from serving", async (t) => {
    const { redis, nodes } = await startCluster(t, 1);

    await redis.call("CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru");

    await assertStops(t, redis.url, "allkeys-lru", "noeviction");
    await readiness(nodes[0], 503);
    assert.match(await whyNotReady(nodes[0]), /noeviction/);
  });

  test("where the policy cannot be read, evictions are noticed and leave the newer login", async (t) => {
    const redis = await startRedis(t, ["--maxmemory", "4mb", "--maxmemory-policy", "allkeys-lru"]);
    const url = await urlWith(redis, ["~*", "&*", "+@all", "-info"]);
    const nodes = [await startNode(t, url), await startNode(t, url)];
    const desktop = await login(t, nodes[0], 13);

    for (let key = 0; await redis.call("EXISTS", RECORD); key++) await redis.call("SET", key, "x".repeat(10_000));

    await eventually("a second login", () => login(t, nodes[1], 13).catch(() => {}));
    await desktop.everyHubGets("DisconnectRequested");
  });

  test("where the policy cannot be read, a record that vanishes alone leaves the newer login", async (t) => {
    const redis = await startRedis(t);
    const url = await urlWith(redis, ["~*", "&*", "+@all", "-info"]);
    const nodes = [await startNode(t, url), await startNode(t, url)];
    const desktop = await login(t, nodes[0], 13);

    assert.equal(await redis.call("DEL", RECORD), 1);

    const laptop = await login(t, nodes[1], 13);
    await desktop.everyHubGets("DisconnectRequested");
    await laptop.assertSeated();
  });
});

describe("an ACL", TOGETHER, () => {
  test("the one in the manual is enough, even to recover from a loss of data", async (t) => {
    const redis = await startRedis(t);
    const url = await urlWith(redis, LEAST_ACL);
    const nodes = [await startNode(t, url), await startNode(t, url)];
    const players = await startPlaying(t, nodes);
    await players[0].spectator.invoke("BeginPlaySessionV2", 1, play());
    await players[0].spectator.invoke("SendFrameDataV2", 1, frames(0));
    await players[1].spectator.invoke("StartWatchingUser", 1);
    for (const user of [13, 14]) await operate(nodes[0], "PUT", `/users/${user}/ban`);
    await operate(nodes[0], "DELETE", "/users/14/ban");

    await redis.call("FLUSHALL");
    for (const player of players) await player.multiplayer.next("Resynchronized");
    await finishUncut(players);
    await players[1].stop();
    nodes[1].signal("SIGTERM");
    await nodes[1].exited();
    await eventually("the sweep", async () => !(await redis.call("EXISTS", "oneseat:v2:{home}:unswept")));

    const refused = (await redis.call("ACL", "LOG")).map((entry) => entry.object ?? entry[7]);
    assert.deepEqual(refused.filter((object) => !/^(info|client)/.test(object)), []);
  });

  test("one without @dangerous works", async (t) => {
    const url = await urlWith(await startRedis(t), ["~*", "&*", "+@all", "-@dangerous"]);
    await (await login(t, await startNode(t, url), 13)).assertSeated();
  });

  test("one without channels, or a command that scripts use, stops a server from starting", async (t) => {
    const redis = await startRedis(t);
    await assertStops(t, await urlWith(redis, ["~*", "resetchannels", "+@all"]), "ACL", "channel");
    await assertStops(t, await urlWith(redis, ["&*", "-hset"]), "ACL", "command");
  });
});

describe("another primary", TOGETHER, () => {
  async function startSentinel(t) {
    const primary = await startRedis(t);
    const replica = await startReplica(t, primary);
    const [port, directory] = [await freePort(), scratchDirectory()];
    const file = join(directory, "sentinel.conf");
    const settings = [`monitor main 127.0.0.1 ${primary.port} 1`, "down-after-milliseconds main 1000"];
    writeFileSync(file, `requirepass secret\n${settings.map((line) => `sentinel ${line}\n`).join("")}`);
    const place = ["--bind", "127.0.0.1", "--port", port, "--dir", directory];
    const sentinel = new Program(t, [installed("redis-server"), file, "--sentinel", ...place]);
    await sentinel.logged("+slave");
    // Nothing listens on the first address.
    const hosts = `127.0.0.1:${await freePort()},127.0.0.1:${port}`;
    const urlOf = (name) => `redis+sentinel://${hosts}/${name}?sentinel_password=secret`;
    const order = (...words) => new Program(t, [installed("redis-cli"), "-p", port, "-a", "secret", ...words]);
    return { primary, replica, urlOf, order };
  }

  const failOvers = {
    "its primary is killed": ({ primary }) => primary.kill(),
    "an operator orders it": ({ order }) =>
      eventually("a replica that Sentinel trusts", async () => {
        const answer = order("SENTINEL", "FAILOVER", "main");
        await answer.exited();
        return answer.lines(/^OK/).length;
      }),
  };
  for (const [when, failOver] of Object.entries(failOvers)) {
    test(`a match goes on when Sentinel fails over because ${when}`, async (t) => {
      const sentinel = await startSentinel(t);
      const nodes = [await startNode(t, sentinel.urlOf("main")), await startNode(t, sentinel.urlOf("main"))];
      const players = await startPlaying(t, nodes);
      await operate(nodes[0], "PUT", "/users/13/ban");

      await failOver(sentinel);

      for (const player of players) await player.multiplayer.next("Resynchronized");
      await finishUncut(players);
      assert.equal(await sentinel.replica.subscribers("everyone"), 2);
      assert.equal(await statusFor(await startNode(t, sentinel.urlOf("main")), 13), 403);
      await login(t, nodes[1], 1);
      await players[0].everyHubGets("DisconnectRequested");
      assert.deepEqual(nodes[0].lines("secret"), []);
    });
  }

  test("a name that Sentinel does not know stops a server from starting", async (t) => {
    await assertStops(t, (await startSentinel(t)).urlOf("mian"), "unknown to Sentinel", "mian");
  });

  test("a moment as the replica of a stale copy loses no ban and no seat", async (t) => {
    const { redis, nodes } = await startCluster(t, 2);
    const stale = await startReplica(t, redis);
    await stale.call("REPLICAOF", "NO", "ONE");
    await stale.call("CONFIG", "SET", "repl-diskless-sync-delay", 0);
    const desktop = await login(t, nodes[0], 13);
    await operate(nodes[0], "PUT", "/users/14/ban");

    // The nodes are stopped, so that they cannot see Redis as a replica.
    for (const node of nodes) node.signal("SIGSTOP");
    await redis.call("REPLICAOF", "127.0.0.1", stale.port);
    await redis.program.logged("Finished with success");
    await redis.call("REPLICAOF", "NO", "ONE");
    assert.equal(await redis.call("EXISTS", RECORD, "oneseat:v2:{home}:bans"), 0);
    for (const node of nodes) node.signal("SIGCONT");

    await desktop.metadata.next("Resynchronized");
    await settled(redis, ...nodes);
    await login(t, nodes[1], 13);
    await desktop.everyHubGets("DisconnectRequested");
    assert.equal(await statusFor(await startNode(t, redis.url), 14), 403);
  });
});

describe("beside a newer release", TOGETHER, () => {
  test("a record that cannot be read keeps its own user out, and nobody else", async (t) => {
    const { redis, nodes } = await startCluster(t, 1);
    const [device, bystander] = [await login(t, nodes[0], 13), await login(t, nodes[0], 14)];
    await redis.call("SET", RECORD, "\x02newer");

    await nodes[0].cable.mend();

    await device.metadata.closed();
    await bystander.metadata.next("Resynchronized");
    await assert.rejects(login(t, nodes[0], 13));
    await nodes[0].logged(RECORD, "cannot be read");
    assert.equal(await redis.call("GET", RECORD), "\x02newer");
  });
});

test("a node that Redis disconnects for falling behind resynchronises, and cuts nobody", async (t) => {
  const redis = await startRedis(t);
  await redis.call("CONFIG", "SET", "client-output-buffer-limit", "pubsub 1mb 0 0");
  // No cables, since they would go on reading for a frozen node.
  const nodes = [await startNode(t, redis.url), await startNode(t, redis.url)];
  await settled(redis, ...nodes);
  const [host, guest] = await startPlaying(t, nodes);
  const { node } = await operate(nodes[1], "GET", "/status");

  nodes[1].signal("SIGSTOP");
  // It ignores these messages. They fill the socket's buffers, and then Redis's.
  const filler = "x".repeat(128 * 1024);
  let subscribers = 1;
  while (subscribers > 0) subscribers = await redis.call("SPUBLISH", `oneseat:v2:db0:node:${node}`, filler);
  await host.multiplayer.invoke("TransferHost", 2);
  nodes[1].signal("SIGCONT");

  await redis.program.logged("output buffer limits");
  await guest.multiplayer.next("Resynchronized");
  await guest.multiplayer.next("HostChanged", 2);
  await finishUncut([host, guest]);
  assert.equal((await operate(nodes[1], "GET", "/status")).node, node);
});

test("a room's event crosses Redis once for each node", async (t) => {
  const { nodes } = await startCluster(t, 2);
  const host = await login(t, nodes[0], 1);
  const guests = await Promise.all([2, 3, 4].map((user) => login(t, nodes[1], user)));
  await gather(host, ...guests);

  await host.multiplayer.invoke("ChangeBeatmapAvailability", hasBeatmap);

  for (const guest of guests) await guest.multiplayer.next("UserBeatmapAvailabilityChanged");
  // Once in each encoding.
  assert.equal(await nodes[1].cable.deliveries("UserBeatmapAvailabilityChanged"), 2);
});

test("pins and bans that take several slices are restored and read whole", async (t) => {
  const redis = await startRedis(t);
  const ban = "for user = 1001, 2200 do redis.call('ZADD', KEYS[1], 'inf', 'user:' .. user) end";
  await redis.call("EVAL", ban, 1, "oneseat:v2:{home}:bans");
  const nodes = [await startNode(t, redis.url), await startNode(t, redis.url)];
  const appear = async (_, index) => {
    const device = await goOnline(await login(t, nodes[0], index + 1, { hubs: ["metadata"] }));
    await device.metadata.invoke("UpdateActivity", inLobby("x".repeat(1900)));
    return device;
  };
  const devices = await Promise.all(Array.from({ length: 140 }, appear));

  await redis.call("FLUSHALL");
  await devices[0].metadata.next("Resynchronized");
  await settled(redis, ...nodes);

  const watcher = await onlooker(t, nodes[1], 999);
  assert.equal(watcher.metadata.received("UserPresenceUpdated").length, devices.length);
  assert.equal(await redis.call("ZCARD", "oneseat:v2:{home}:bans"), 1200);
});
