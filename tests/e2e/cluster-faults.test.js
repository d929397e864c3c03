// What docs/cluster.md promises under each fault, while every client keeps calling.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import {
  ONLINE,
  TOGETHER,
  finishUncut,
  goOnline,
  leavesNothing,
  onlooker,
  operate,
  readiness,
  settled,
  startCluster,
  startNode,
} from "./helpers/cluster.js";
import { login } from "./helpers/device.js";
import { History } from "./helpers/history.js";
import { eventually } from "./helpers/inbox.js";
import { Status, UserState, finishMatch, gather, startMatch, values } from "./helpers/osu.js";
import { negotiate, stranger } from "./helpers/wire.js";

const LONGEST_LOCKOUT_MS = 10_000;
const LEASE_MS = 6000;

const { presence, play, readRoom, memberId } = values("messagepack");
const idOf = async (node) => (await operate(node, "GET", "/status")).node;

/** A cluster with a match in play on its first node, and one player online on each node. */
async function startScene(t, size = 2) {
  const { redis, nodes } = await startCluster(t, size);
  const history = new History(t);
  const players = [];
  for (const node of nodes) players.push(await goOnline(await history.login(node, players.length + 1)));
  await gather(...players);
  await startMatch(...players);
  const watcher = await onlooker(t, nodes.at(-1), 99);

  /** Checks the history, and that nothing remains on `survivors` or in Redis once all have left. */
  const conclude = async (survivors = nodes) => {
    await history.assertOneOwner();
    await leavesNothing(redis, survivors, [...history.devices, watcher]);
  };
  return { redis, nodes, history, players, watcher, conclude };
}

/** Fails unless the scene's match goes on to its end, with everyone seated and seen. */
async function assertCarriesOn({ players, watcher }) {
  for (const player of players) await player.multiplayer.next("Resynchronized");
  await finishUncut(players);
  for (const { user } of players) assert.deepEqual(await watcher.sees(user), ONLINE);
}

describe("faults", TOGETHER, () => {
  test("after a long outage, clients are sent to try another node", async (t) => {
    const { redis, nodes, players, conclude } = await startScene(t);

    await redis.kill();
    for (const hub of players.flatMap(({ hubs }) => hubs)) assert.equal((await hub.closed()).allowReconnect, true);
    await redis.start();

    await settled(redis, ...nodes);
    await conclude();
  });

  const losses = {
    killed: { lose: (node) => node.signal("SIGKILL") },
    frozen: { lose: (node) => node.signal("SIGSTOP"), regain: (node) => node.signal("SIGCONT") },
    "reset for long": { lose: ({ cable }) => cable.reset(), regain: ({ cable }) => cable.mend() },
    "behind a black hole for long": { lose: ({ cable }) => cable.blackhole(), regain: ({ cable }) => cable.mend() },
  };
  for (const [how, { lose, regain }] of Object.entries(losses)) {
    test(`a node that is ${how} locks nobody out, and its users are seen to go`, async (t) => {
      const { redis, nodes, history, players, watcher, conclude } = await startScene(t);
      const [[lost, survivor], [desktop, guest]] = [nodes, players];
      const [host, visitor] = [await history.login(survivor, 3), await history.login(lost, 4)];
      await gather(host, await goOnline(visitor));
      await visitor.spectator.invoke("BeginPlaySessionV2", 1, play());
      await host.spectator.invoke("StartWatchingUser", 4);
      await host.spectator.next("UserBeganPlaying", 4);
      const oldId = await idOf(lost);

      const since = performance.now();
      await lose(lost);
      const laptop = await goOnline(await history.login(survivor, 1));
      const lockout = Math.round(performance.now() - since);
      t.diagnostic(`locked out for ${lockout} ms`);
      assert(lockout < LONGEST_LOCKOUT_MS);

      await watcher.metadata.next("UserPresenceUpdated", 4, null);
      await host.spectator.next("UserFinishedPlaying", 4);
      assert.equal(memberId((await host.multiplayer.next("UserLeft"))[0]), 4);
      // The lost node's room goes on here, without its host.
      assert.equal(memberId((await guest.multiplayer.next("UserLeft"))[0]), 1);
      await guest.multiplayer.next("HostChanged", 2);
      await guest.multiplayer.invoke("LeaveRoom");
      await gather(guest, laptop);
      if (!regain) return conclude([survivor]);

      await regain(lost);
      await desktop.everyHubGets("DisconnectRequested");
      for (const hub of visitor.hubs) assert.equal((await hub.closed()).allowReconnect, true);
      await settled(redis, ...nodes);
      assert.notEqual(await idOf(lost), oldId);
      await goOnline(await history.login(lost, 4, { instance: visitor.instance, token: visitor.token }));
      await eventually("the visitor to be back", () => watcher.sees(4));
      assert.deepEqual(await watcher.sees(1), ONLINE);
      await laptop.assertSeated();
      await conclude();
    });
  }

  for (const cut of ["reset", "blackhole"]) {
    test(`a room's member misses nothing in a short ${cut} of their node's link`, async (t) => {
      const scene = await startScene(t);
      const [[host, guest], { cable }] = [scene.players, scene.nodes[1]];
      const before = guest.multiplayer.events.all.length;
      const starts = await cable.deliveries("GameplayStarted");

      await cable[cut]();
      await host.multiplayer.invoke("ChangeState", UserState.FinishedPlay);
      await host.multiplayer.invoke("TransferHost", 2);
      await host.metadata.invoke("UpdateStatus", Status.DoNotDisturb);
      await cable.mend();

      await guest.multiplayer.next("HostChanged", 2);
      const seen = guest.multiplayer.events.all.slice(before).filter(({ target }) => target !== "Resynchronized");
      assert.deepEqual(seen, [
        { target: "UserStateChanged", args: [1, UserState.FinishedPlay] },
        { target: "HostChanged", args: [2] },
      ]);
      await scene.watcher.metadata.next("UserPresenceUpdated", 1, presence(Status.DoNotDisturb));
      assert.equal(await cable.deliveries("GameplayStarted"), starts, "it had that already");
      await finishMatch(guest);
      await scene.conclude();
    });
  }

  test("a room's member misses nothing in a short cut of the room's link", async (t) => {
    const { nodes, players, conclude } = await startScene(t);
    const [host, guest] = players;

    await nodes[0].cable.blackhole();
    // Its answer waits until the step is saved.
    const transferred = host.multiplayer.invoke("TransferHost", 2);
    await Promise.all([transferred, host.metadata.invoke("GetChangesSince", 0).then(() => nodes[0].cable.mend())]);

    await guest.multiplayer.next("HostChanged", 2);
    await finishMatch(host, guest);
    assert.deepEqual(guest.multiplayer.received("HostChanged"), [[2]]);
    await conclude();
  });

  test("a member's call waits for a room whose link is down for a moment", async (t) => {
    const { redis, nodes, players, conclude } = await startScene(t);
    const channel = `node:${await idOf(nodes[0])}`;
    const monitor = await redis.monitor();

    await nodes[0].cable.reset();
    await eventually("Redis to notice", async () => (await redis.subscribers(channel)) === 0);
    const finished = players[1].multiplayer.invoke("ChangeState", UserState.FinishedPlay);
    await Promise.all([finished, monitor.logged(channel, "Ask").then(() => nodes[0].cable.mend())]);

    await finishMatch(players[0]);
    await conclude();
  });

  test("a member who missed more than the room keeps is told and freed", async (t) => {
    const { redis, nodes, players, conclude } = await startScene(t);
    const [host, guest] = players;
    const downloading = (step) => host.multiplayer.invoke("ChangeBeatmapAvailability", [2, step / 512]);

    await nodes[1].cable.reset();
    // Each step is saved, which on a busy machine takes longer than a lease.
    await redis.call("HSET", "oneseat:v2:{home}:nodes", await idOf(nodes[1]), `${Date.now() + 60_000} 0`);
    await Promise.all(Array.from({ length: 300 }, (_, step) => downloading(step)));
    await nodes[1].cable.mend();

    await guest.multiplayer.next("UserKicked");
    await host.multiplayer.next("UserLeft");
    await gather(guest);
    await conclude();
  });

  test("a user who moves away from a node that is cut off for a moment stays online", async (t) => {
    const { nodes, history, players, watcher, conclude } = await startScene(t);
    const [cutOff, other] = nodes;

    await cutOff.cable.reset();
    await players[0].stop();
    await cutOff.metricReaches("oneseat_users", 0);
    const moving = history.login(other, 1).then(goOnline);
    await other.logged("[user:1]", "new client instance");
    await cutOff.cable.mend();
    await moving;

    for (const shown of [ONLINE, null, ONLINE]) {
      assert.deepEqual(await watcher.metadata.next("UserPresenceUpdated", 1), [1, shown]);
    }
    await conclude();
  });

  test("while Redis is away logins get 503, and when it is back empty the match carries on", async (t) => {
    const scene = await startScene(t, 3);
    const { redis, nodes, history, watcher } = scene;
    const leaver = await goOnline(await history.login(nodes[0], 4));
    await watcher.metadata.next("UserPresenceUpdated", 4, ONLINE);

    await redis.kill();
    for (const node of nodes) {
      await readiness(node, 503);
      assert.match(await (await node.admin("/readyz")).text(), /Redis is away/);
      assert.equal((await negotiate(node, stranger())).status, 503);
    }
    await leaver.stop();
    await redis.start();

    await watcher.metadata.next("UserPresenceUpdated", 4, null);
    await assertCarriesOn(scene);
    await history.login(nodes[1], 1);
    await scene.players[0].everyHubGets("DisconnectRequested");
    await scene.conclude();
  });

  test("nobody is declared dead because Redis froze for longer than a lease", async (t) => {
    // The clients are silent, so that what Redis reads first when it wakes is an old renewal.
    const { redis, nodes } = await startCluster(t, 2);
    const players = [await goOnline(await login(t, nodes[0], 1)), await goOnline(await login(t, nodes[1], 2))];
    const watcher = await onlooker(t, nodes[1], 99);
    await gather(...players);
    await startMatch(...players);

    redis.program.signal("SIGSTOP");
    const since = performance.now();
    await eventually("every lease to run out", () => performance.now() > since + LEASE_MS + 500);
    redis.program.signal("SIGCONT");

    await assertCarriesOn({ players, watcher });
  });

  test("an old snapshot brings back neither an owner nor a presence", async (t) => {
    const scene = await startScene(t);
    const { redis, nodes, history, watcher } = scene;
    const desktop = await history.login(nodes[0], 13);
    const leaver = await goOnline(await history.login(nodes[0], 14));
    await watcher.metadata.next("UserPresenceUpdated", 14, ONLINE);
    await redis.call("SAVE");
    const laptop = await history.login(nodes[1], 13);
    await Promise.all([desktop.stop(), leaver.stop()]);
    await watcher.metadata.next("UserPresenceUpdated", 14, null);

    await redis.kill();
    await redis.start();

    await assertCarriesOn(scene);
    await laptop.assertSeated();
    const late = await onlooker(t, nodes[1], 98);
    assert.deepEqual([await watcher.sees(14), await late.sees(14), await late.sees(1)], [null, undefined, ONLINE]);
    await late.stop();
    await scene.conclude();
  });

  test("a match carries on through FLUSHALL, and no room id comes twice", async (t) => {
    const scene = await startScene(t, 3);
    const host = await scene.history.login(scene.nodes[0], 13);
    const before = await gather(host);

    await scene.redis.call("FLUSHALL");

    await assertCarriesOn(scene);
    const guest = await scene.history.login(scene.nodes[1], 14);
    assert((await gather(guest)) > before);
    await guest.multiplayer.invoke("LeaveRoom");
    assert.deepEqual(readRoom(await guest.multiplayer.invoke("JoinRoom", before)).members, [13, 14]);
    await scene.conclude();
  });

  test("a node that has yet to notice a FLUSHALL gives away no seat", async (t) => {
    const { redis, nodes } = await startCluster(t, 3);
    const [holder, unaware, aware] = nodes;
    const history = new History(t);
    await history.login(holder, 13);
    const [unawareId, monitor] = [await idOf(unaware), await redis.monitor()];

    // This leaves a second until its next renewal, in which the third node reconnects and notices.
    await monitor.logged("EVALSHA", `:unswept" "${unawareId}"`);
    await holder.cable.blackhole();
    await redis.call("FLUSHALL");
    await aware.cable.mend();
    await eventually("a new lease", () => redis.call("HEXISTS", "oneseat:v2:{home}:nodes", unawareId));
    await history.login(unaware, 13).catch(() => {});

    await holder.cable.mend();
    await settled(redis, ...nodes);
    await history.assertOneOwner();
    await leavesNothing(redis, nodes, history.devices);
  });

  test("a node that starts just after a FLUSHALL waits for those that have not noticed", async (t) => {
    const { redis, nodes } = await startCluster(t, 1);
    const history = new History(t);
    const desktop = await history.login(nodes[0], 13);
    const oldId = await idOf(nodes[0]);

    await nodes[0].cable.blackhole();
    await redis.call("FLUSHALL");
    const starting = startNode(t, redis.url);
    await eventually("the old node's lease", () => redis.call("HEXISTS", "oneseat:v2:{home}:nodes", oldId));
    await nodes[0].cable.mend();
    nodes.push(await starting);

    await settled(redis, ...nodes);
    await history.login(nodes[1], 13);
    await desktop.everyHubGets("DisconnectRequested");
    await history.assertOneOwner();
    await leavesNothing(redis, nodes, history.devices);
  });

  test("a node that starts first after an outage declares nobody dead", async (t) => {
    const scene = await startScene(t);
    const { redis, nodes } = scene;

    for (const { cable } of nodes) await cable.reset();
    const since = performance.now();
    await eventually("every lease to run out", () => performance.now() > since + LEASE_MS + 500);
    await startNode(t, redis.url);
    for (const { cable } of nodes) await cable.mend();

    await assertCarriesOn(scene);
  });

  test("a node whose death Redis has forgotten learns of it from the others", async (t) => {
    const { redis, nodes, history, players, conclude } = await startScene(t);
    const [[survivor, lost], [host, guest]] = [nodes, players];
    await lost.cable.reset();
    await host.multiplayer.next("UserLeft");
    await redis.call("FLUSHALL");
    await host.multiplayer.next("Resynchronized");

    await lost.cable.mend();

    for (const hub of guest.hubs) assert.equal((await hub.closed()).allowReconnect, true);
    await settled(redis, survivor, lost);
    await gather(await history.login(lost, 2, { instance: guest.instance, token: guest.token }));
    await conclude();
  });

  test("of two instances that claim a user after a loss of data, the newer wins", async (t) => {
    const { redis, nodes, history, players, watcher, conclude } = await startScene(t);
    await nodes[0].cable.reset();
    const laptop = await goOnline(await history.login(nodes[1], 1));

    // The older claim is written first, and its node's death is forgotten.
    await nodes[1].cable.reset();
    await redis.call("FLUSHALL");
    await nodes[0].cable.mend();
    await eventually("the older claim", async () => (await redis.call("KEYS", "*:owner:1")).length);
    await nodes[1].cable.mend();

    await players[0].everyHubGets("DisconnectRequested");
    await laptop.assertSeated();
    await settled(redis, ...nodes);
    // Whatever the older node had to say of its user comes before this.
    const marker = await goOnline(await login(t, nodes[0], 5));
    await watcher.metadata.next("UserPresenceUpdated", 5);
    assert.deepEqual(await watcher.sees(1), ONLINE);
    await marker.stop();
    await conclude();
  });
});
