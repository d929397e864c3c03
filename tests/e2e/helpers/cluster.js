// Real nodes around one Redis.

import assert from "node:assert/strict";

import { layCable } from "./cable.js";
import { HARMLESS_CALLS, login } from "./device.js";
import { eventually } from "./inbox.js";
import { Status, finishMatch, values } from "./osu.js";
import { startRedis } from "./redis.js";
import { startServer } from "./server.js";

export const ADMIN_TOKEN = "the-operator-of-this-test-cluster";
const STANDING_KEYS = /^oneseat:v2:(\{home\}:(cluster|nodes|bans|ban-changes)$|writes:)/;

/** A node that has tried once to join. */
export function startNode(t, url, { flags = [], env, binary } = {}) {
  // The calls that piled up in a fault must get their turn, and not a refusal for their rate.
  const all = ["--redis-url", url, "--max-calls-per-second", "100000", ...flags];
  return startServer(t, all, { env: { ONESEAT_ADMIN_TOKEN: ADMIN_TOKEN, ...env }, binary });
}

/** For a `describe`. Its tests mostly wait, but too many at once would starve each other. */
export const TOGETHER = { concurrency: 4 };

/** Nodes that know each other. Each reaches Redis through its own `cable`. */
export async function startCluster(t, size, options) {
  const redis = await startRedis(t);
  const start = async () => {
    const cable = await layCable(t, redis);
    return Object.assign(await startNode(t, cable.url, options), { cable });
  };
  const nodes = await Promise.all(Array.from({ length: size }, start));
  await settled(redis, ...nodes);
  return { redis, nodes };
}

/** The answer to a request of the admin API, which must succeed. */
export async function operate(node, method, path, body) {
  const answer = await node.admin(path, { method, body, headers: { Authorization: `Bearer ${ADMIN_TOKEN}` } });
  assert.equal(answer.status, 200, `${method} ${path}: ${await answer.clone().text()}`);
  return answer.json();
}

export function readiness(node, status) {
  return eventually(`/readyz to be ${status}`, async () => (await node.admin("/readyz")).status === status);
}

/** Waits until these nodes serve, and are the whole cluster in their own eyes and in Redis's. */
export async function settled(redis, ...nodes) {
  for (const node of nodes) await readiness(node, 200);
  await eventually("the cluster to settle", async () => {
    const statuses = await Promise.all(nodes.map((node) => operate(node, "GET", "/status")));
    const leases = await redis.call("HKEYS", "oneseat:v2:{home}:nodes");
    const fits = ({ node, not_ready, other_nodes }) =>
      !not_ready && leases.includes(node) && other_nodes.length === nodes.length - 1;
    return statuses.every(fits);
  });
}

/** Ends the devices' connections, and waits until nothing of any user is left. */
export async function leavesNothing(redis, nodes, devices) {
  await Promise.all(devices.map((device) => device.stop()));
  for (const node of nodes) {
    for (const gauge of ["users", "rooms", "work"]) await node.metricReaches(`oneseat_${gauge}`, 0);
    await eventually("no group", async () => (await operate(node, "GET", "/status")).groups === 0);
  }
  let left;
  await eventually("Redis to hold only the cluster's standing names", async () => {
    left = await redis.call("PUBSUB", "SHARDCHANNELS", "*:group:{*}:*");
    for (const key of await redis.call("KEYS", "*")) {
      if (!STANDING_KEYS.test(key) && (await redis.call("TTL", key)) === -1) left.push(key);
    }
    return left.length === 0;
  }).catch((error) => assert.fail(`${error.message}: ${left}`));
}

/** Takes a match to its results. Fails if any player has lost their place in the room, or their seat. */
export async function finishUncut(players) {
  await finishMatch(...players);
  for (const player of players) {
    for (const loss of ["UserLeft", "UserKicked"]) assert.deepEqual(player.multiplayer.received(loss), []);
    await player.assertSeated();
  }
}

export const ONLINE = values("messagepack").presence(Status.Online);

export async function goOnline(device) {
  await device.metadata.invoke("UpdateStatus", Status.Online);
  return device;
}

/** A user who watches everyone's presence. `sees(user)` resolves to the latest that they were sent. */
export async function onlooker(t, node, user) {
  const device = await login(t, node, user, { hubs: ["metadata"] });
  await device.metadata.invoke("BeginWatchingUserPresence");
  const sees = async (whom) => {
    // The server holds presence events briefly. A completion brings them along.
    await device.metadata.invoke(...HARMLESS_CALLS.metadata);
    return device.metadata.received("UserPresenceUpdated").findLast(([id]) => id === whom)?.[1];
  };
  return Object.assign(device, { sees });
}
