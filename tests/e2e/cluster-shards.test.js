// A real Redis Cluster of three primaries, each with a replica.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { ONLINE, finishUncut, goOnline, onlooker, operate, readiness, startNode } from "./helpers/cluster.js";
import { login } from "./helpers/device.js";
import { History } from "./helpers/history.js";
import { eventually } from "./helpers/inbox.js";
import { Status, gather, startMatch, values } from "./helpers/osu.js";
import { freePort } from "./helpers/program.js";
import { LEAST_ACL, makeCertificates } from "./helpers/redis.js";
import { startRedisCluster } from "./helpers/redis-cluster.js";
import { tokenFor } from "./helpers/tokens.js";
import { bearer, negotiate } from "./helpers/wire.js";

const { presence } = values("messagepack");
const HOME = "{home}";

/** Two nodes that were given different shards, with a match in play and twelve users online. */
async function startScene(t, { beforeLogins, ...options } = {}) {
  const redis = await startRedisCluster(t, options);
  const nodes = [await startNode(t, redis.all[0].url), await startNode(t, redis.all.at(-1).url)];
  for (const shard of beforeLogins ? redis.all : []) await shard.call(beforeLogins);
  const history = new History(t);
  const users = [];
  for (let user = 1; user <= 12; user++) users.push(await goOnline(await history.login(nodes[user % 2], user)));
  const players = users.slice(0, 2);
  await gather(...players);
  await startMatch(...players);
  const watcher = await onlooker(t, nodes[0], 99);
  await operate(nodes[0], "PUT", "/users/13/ban");

  /** The match ends as played, the ban holds on a new node, and a second login displaces each user. */
  const conclude = async () => {
    for (const node of nodes) await readiness(node, 200);
    await finishUncut(players);
    const late = await startNode(t, (await redis.primaryOf(HOME)).url);
    await readiness(late, 200);
    assert.equal((await negotiate(late, bearer(tokenFor(13)))).status, 403);
    const newcomer = await onlooker(t, late, 98);
    for (const device of users) {
      await eventually("presence", async () => (await newcomer.sees(device.user)) && (await watcher.sees(device.user)));
      await device.assertSeated();
      await history.login(late, device.user);
      await device.everyHubGets("DisconnectRequested");
    }
    await history.assertOneOwner();
  };
  return { redis, nodes, users, watcher, conclude };
}

/** A node that was given the home shard, and a user who lives on another. */
async function startOnHome(t) {
  const redis = await startRedisCluster(t);
  const home = await redis.primaryOf(HOME);
  const node = await startNode(t, home.url);
  const [other, third] = redis.all.filter((it) => it !== home);
  let user = 1;
  while ((await redis.primaryOf(`oneseat:v2:owner:${user}`)) !== other) user++;
  return { home, other, third, node, user };
}

/** How often a server has run a command since its counts were reset. */
async function calls(redis, command) {
  return Number((await redis.call("INFO", "commandstats")).match(`cmdstat_${command}:calls=(\\d+)`)?.[1] ?? 0);
}

describe("a Redis Cluster", { concurrency: 2 }, () => {
  test("loses a primary, and then the one with the leases, and the match goes on", async (t) => {
    const { redis, nodes, users, conclude } = await startScene(t, { replicas: true });
    const home = await redis.primaryOf(HOME);

    for (const primary of [redis.primaries.find((it) => it !== home), home]) {
      const before = nodes.map((node) => node.lines("serving as node").length);
      await primary.kill();
      await redis.healed(primary);
      for (const [index, node] of nodes.entries()) {
        await eventually("the node to serve", () => node.lines("serving as node").length > before[index]);
      }
      await users[0].assertSeated();
    }

    await conclude();
  });

  test("loses a shard, which stops only its own users, and has it back with older data", async (t) => {
    const { redis, nodes, users, conclude } = await startScene(t, { beforeLogins: "SAVE" });
    const home = await redis.primaryOf(HOME);
    const away = redis.primaries.find((it) => it !== home);
    const [stopped, spared] = [[], []];
    for (let user = 20; !stopped.length || !spared.length; user++) {
      ((await redis.primaryOf(`oneseat:v2:owner:${user}`)) === away ? stopped : spared).push(user);
    }

    await away.kill();
    for (const node of nodes) await node.logged("going on without the shards");
    for (const node of nodes) await readiness(node, 200);
    for (const device of users) await device.assertSeated();
    const desktop = await login(t, nodes[0], spared[0]);
    await login(t, nodes[1], spared[0]);
    await desktop.everyHubGets("DisconnectRequested");
    await assert.rejects(login(t, nodes[0], stopped[0]));

    await away.start();
    await eventually("the shard's users to log in", () => login(t, nodes[0], stopped[0]).catch(() => false));
    await conclude();
  });

  test("has a shard that only refuses writes, which is away until it takes them again", async (t) => {
    const { node, other, user } = await startOnHome(t);

    await other.call("CONFIG", "SET", "min-replicas-to-write", 1);
    await node.logged("going on without the shards");
    await other.call("CONFIG", "RESETSTAT");
    await eventually("the node to look for the shard a few times", async () => (await calls(other, "hello")) > 6);
    assert.deepEqual(node.lines("a shard is back"), []);

    await other.call("CONFIG", "SET", "min-replicas-to-write", 0);
    await eventually("the shard's users to log in", () => login(t, node, user).catch(() => false));
  });

  test("forgets a lost shard, and then gives its slots to another", async (t) => {
    const { home, other, third, node, user } = await startOnHome(t);
    const [first, last] = (await home.call("CLUSTER", "SLOTS")).find(([, , [, port]]) => port === other.port);
    await other.kill();
    await node.logged("going on without the shards");
    await eventually("the node to serve again", () => node.lines("serving as node").length > 1);

    for (const shard of [home, third]) await shard.call("CLUSTER", "FORGET", other.id);
    const before = node.lines("serving as node").length;
    await home.call("CLIENT", "KILL", "TYPE", "pubsub");
    await eventually("the node to serve without the slots", () => node.lines("serving as node").length > before);
    await home.call("CLUSTER", "ADDSLOTSRANGE", first, last);

    await eventually("the slots' users to log in", () => login(t, node, user).catch(() => false));
  });

  test("is still found when the server in the URL has left it", async (t) => {
    const redis = await startRedisCluster(t, { shards: 1 });
    const [home, named] = [redis.all[0], await redis.addShard()];
    const node = await startNode(t, named.url);
    await readiness(node, 200);

    await home.call("CLUSTER", "FORGET", named.id);
    await named.call("CLUSTER", "RESET");
    await named.call("CONFIG", "RESETSTAT");
    // So that the server that has left answers first.
    home.program.signal("SIGSTOP");
    await eventually("the node to ask it for the shards", async () => (await calls(named, "cluster.slots")) > 0);
    home.program.signal("SIGCONT");

    await eventually("a login", () => login(t, node, 1).catch(() => false));
  });

  test("is reached over TLS, on every shard", async (t) => {
    const { authority, certificate, key } = makeCertificates();
    const files = ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", authority];
    const ports = [];
    const flags = async () => {
      ports.push(await freePort());
      return ["--tls-port", ports.at(-1), "--tls-cluster", "yes", "--tls-auth-clients", "no", ...files];
    };
    const redis = await startRedisCluster(t, { flags });
    const start = (port) => startNode(t, `rediss://127.0.0.1:${port}`, { env: { SSL_CERT_FILE: authority } });
    const nodes = [await start(ports[0]), await start(ports[2])];

    for (let user = 1; user <= 12; user++) {
      const desktop = await login(t, nodes[0], user);
      await login(t, nodes[1], user);
      await desktop.everyHubGets("DisconnectRequested");
    }

    for (const shard of redis.all) assert.notDeepEqual(await shard.call("KEYS", "*:owner:*"), []);
  });

  test("moves slots under load, to a new shard too, and the match goes on", async (t) => {
    const { redis, users, watcher, conclude } = await startScene(t);
    let isMoving = true;
    const load = users.slice(2).map(async (device) => {
      while (isMoving) {
        await device.metadata.invoke("UpdateStatus", Status.DoNotDisturb);
        await goOnline(device);
      }
    });

    const shards = [...redis.primaries, await redis.addShard()];
    const names = new Set();
    for (const shard of shards) for (const key of await shard.call("KEYS", "*")) names.add(key);
    for (const shard of shards) {
      for (const channel of await shard.call("PUBSUB", "SHARDCHANNELS", "*:named:*")) names.add(channel);
    }
    for (const [index, name] of [...names].entries()) await redis.moveSlot(name, shards[index % shards.length]);
    isMoving = false;
    await Promise.all(load);

    await users[3].metadata.invoke("UpdateStatus", Status.DoNotDisturb);
    const sees = async (user, wanted) => JSON.stringify(await watcher.sees(user)) === JSON.stringify(wanted);
    await eventually("the last changes", async () => (await sees(3, ONLINE)) && sees(4, presence(Status.DoNotDisturb)));
    await conclude();
  });

  test("spreads logins over its shards, with the least ACL and whoever listens", async (t) => {
    const redis = await startRedisCluster(t);
    for (const shard of redis.all) await shard.call("ACL", "SETUSER", "oneseat", "on", ">secret", ...LEAST_ACL);
    const start = ({ port }) => startNode(t, `redis://oneseat:secret@127.0.0.1:${port}`);
    const nodes = [await start(redis.all[0]), await start(redis.all[1])];
    redis.all[0].listenToEverything();
    for (const shard of redis.all) await shard.call("CONFIG", "RESETSTAT");

    for (let user = 100; user < 190; user++) await (await goOnline(await login(t, nodes[user % 2], user))).stop();

    const commands = async (shard) => Number((await shard.call("INFO", "stats")).match(/total_commands_processed:(\d+)/)[1]);
    const counts = await Promise.all(redis.all.map(commands));
    assert(Math.max(...counts) < 0.45 * counts.reduce((sum, count) => sum + count), `${counts}`);
    await gather(await login(t, nodes[0], 1), await login(t, nodes[1], 2));
  });
});
