// A healthy cluster is one server: the rule, the hubs and the operator's requests cross nodes.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";

import { TOGETHER, goOnline, leavesNothing, onlooker, operate, startCluster } from "./helpers/cluster.js";
import { Device, HUBS, PROTOCOLS, login } from "./helpers/device.js";
import { History, twoOwners } from "./helpers/history.js";
import { eventually } from "./helpers/inbox.js";
import { PlayState, Status, finishMatch, gather, startMatch, values } from "./helpers/osu.js";
import { scratchDirectory } from "./helpers/program.js";
import { tokenFor } from "./helpers/tokens.js";
import { bearer, connect, negotiate } from "./helpers/wire.js";

const WORLD = join(scratchDirectory(), "world.toml");
writeFileSync(WORLD, "[[users]]\nid = 14\nfriends = [13]\n");

test("the search of a history finds an older instance that was served too late", () => {
  const older = { user: 13, instance: "desktop", answered: 1, served: 2 };
  const newer = { user: 13, instance: "laptop", answered: 3, served: 5 };
  const late = { ...older, served: 4 };

  assert.deepEqual(twoOwners([late, newer]), [[late, newer]]);
  assert.deepEqual(twoOwners([older, newer]), []);
  assert.deepEqual(twoOwners([{ ...late, user: 14 }, newer]), []);
  assert.deepEqual(twoOwners([{ ...late, instance: "laptop" }, newer]), []);
});

describe("the rule across nodes", TOGETHER, () => {
  test("of three logins that race on three nodes, exactly one survives", async (t) => {
    const { redis, nodes } = await startCluster(t, 3);
    const history = new History(t);

    for (let user = 1; user <= 12; user++) {
      const racers = nodes.map((node) => new Device(t, node, user, { obedient: true }));
      history.devices.push(...racers);
      // A device that logs out gives up the connections that are still starting.
      const starts = racers.flatMap((racer, index) =>
        HUBS.map((hub, turn) => history.connect(racer, hub, nodes[(index + turn * user) % 3])),
      );
      await Promise.allSettled(starts);

      const survivors = () => racers.filter((racer) => !racer.loggedOut);
      await eventually("two devices to log out", () => survivors().length <= 1);
      assert.equal(survivors().length, 1);
      assert.equal(survivors()[0].hubs.length, 3);
      await survivors()[0].assertSeated();
      await survivors()[0].stop();
    }

    await history.assertOneOwner();
    await leavesNothing(redis, nodes, history.devices);
  });

  test("an instance has its hubs on three nodes, and is displaced on all of them", async (t) => {
    const { redis, nodes } = await startCluster(t, 3);
    const history = new History(t);
    const desktop = await history.login(nodes, 13);
    const replaced = desktop.metadata;

    await history.connect(desktop, "metadata", nodes[0]);
    await assert.rejects(replaced.invoke("GetChangesSince", 0));
    assert.deepEqual(replaced.received("DisconnectRequested"), []);
    await desktop.assertSeated();

    const laptop = await history.login(nodes[1], 13);
    await desktop.everyHubGets("DisconnectRequested");
    for (const hub of desktop.hubs) assert.equal((await hub.closed()).allowReconnect, false);
    await laptop.assertSeated();
    await history.assertOneOwner();
    await leavesNothing(redis, nodes, history.devices);
  });

  test("a displaced instance does not strike back through another node", async (t) => {
    const { nodes } = await startCluster(t, 3);
    const desktop = await login(t, nodes[0], 13, { hubs: ["metadata"] });
    const laptop = await login(t, nodes[1], 13);

    const unaware = await desktop.connect("spectator", nodes[2]);
    await unaware.next("DisconnectRequested");
    await laptop.assertSeated();

    await login(t, nodes[2], 13, { instance: desktop.instance, token: tokenFor(13) });
    await laptop.everyHubGets("DisconnectRequested");
  });

  test("a negotiate on one node is good for an upgrade on another", async (t) => {
    const { nodes } = await startCluster(t, 2);
    const headers = bearer(tokenFor(13));
    const { connectionToken } = await (await negotiate(nodes[0], headers)).json();

    const socket = await connect(t, nodes[1], { path: `/metadata?id=${connectionToken}`, headers });

    await socket.expectServed();
  });
});

describe("the hubs across nodes", TOGETHER, () => {
  for (const protocol of PROTOCOLS) {
    const other = PROTOCOLS.find((it) => it !== protocol);
    const [ours, theirs] = [values(protocol), values(other)];

    test(`presence in ${protocol} reaches watchers and friends, and follows a new login`, async (t) => {
      const { redis, nodes } = await startCluster(t, 3, { flags: ["--world", WORLD] });
      const desktop = await goOnline(await login(t, nodes[0], 13, { protocol }));
      const friend = await login(t, nodes[1], 14, { protocol: other });
      await friend.metadata.invoke("BeginWatchingUserPresence");

      const laptop = await login(t, nodes[2], 13, { protocol });
      await laptop.metadata.invoke("UpdateStatus", Status.DoNotDisturb);
      await laptop.stop();

      const story = [theirs.presence(Status.Online), null, theirs.presence(Status.DoNotDisturb), null];
      for (const event of ["UserPresenceUpdated", "FriendPresenceUpdated"]) {
        for (const presence of story) assert.deepEqual(await friend.metadata.next(event), [13, presence]);
      }
      await leavesNothing(redis, nodes, [desktop, friend]);
    });

    test(`a play in ${protocol} reaches an early and a late watcher in order`, async (t) => {
      const { redis, nodes } = await startCluster(t, 3);
      const player = await login(t, nodes[0], 13, { protocol });
      const early = await login(t, nodes[1], 14, { protocol: other });
      const late = await login(t, nodes[2], 15, { protocol: other });
      const times = Array.from({ length: 50 }, (_, index) => index * 200.5);
      const send = (time) => player.spectator.invoke("SendFrameDataV2", 1, ours.frames(time));

      await early.spectator.invoke("StartWatchingUser", 13);
      await player.spectator.invoke("BeginPlaySessionV2", 1, ours.play());
      await Promise.all(times.slice(0, 20).map(send));
      await eventually("the frames so far", () => early.spectator.received("UserSentFrames").length === 20);
      await late.spectator.invoke("StartWatchingUser", 13);
      await Promise.all(times.slice(20).map(send));
      await player.spectator.invoke("EndPlaySessionV2", 1, PlayState.Passed);

      for (const [{ spectator, user }, from] of [
        [early, 0],
        [late, 20],
      ]) {
        await player.spectator.next("UserStartedWatching", [ours.watcher(user)]);
        await spectator.next("UserFinishedPlaying");
        const seen = spectator.events.all.map(({ target, args: [, value] }) =>
          target === "UserSentFrames" ? theirs.timeOf(value) : value,
        );
        assert.deepEqual(seen, [theirs.play(), ...times.slice(from), theirs.play(PlayState.Passed)]);
      }
      await leavesNothing(redis, nodes, [player, early, late]);
    });

    test(`a match in ${protocol} is joined by invitation, and outlives its displaced host`, async (t) => {
      const { redis, nodes } = await startCluster(t, 3);
      const host = await login(t, nodes[0], 1, { protocol });
      const guests = [await login(t, nodes[1], 2, { protocol }), await login(t, nodes[2], 3, { protocol: other })];
      const room = await gather(host);
      for (const { multiplayer, user } of guests) {
        await host.multiplayer.invoke("InvitePlayer", user);
        const [, invitedTo] = await multiplayer.next("Invited", 1);
        await multiplayer.invoke("JoinRoom", invitedTo);
      }
      await startMatch(host, ...guests);

      const laptop = await login(t, nodes[1], 1, { protocol });
      const { members } = ours.readRoom(await laptop.multiplayer.invoke("JoinRoom", room));
      assert.deepEqual(members, [2, 3, 1]);
      await finishMatch(...guests);

      for (const { multiplayer } of guests) assert.deepEqual(multiplayer.received("HostChanged"), [[2]]);
      await leavesNothing(redis, nodes, [host, laptop, ...guests]);
    });
  }

  test("rooms that are created at once on three nodes have different ids", async (t) => {
    const { nodes } = await startCluster(t, 3);
    const users = Array.from({ length: 13 }, (_, index) => index + 1);
    const [outsider, ...hosts] = await Promise.all(
      users.map((user) => login(t, nodes[user % 3], user, { hubs: ["multiplayer"] })),
    );

    const ids = await Promise.all(hosts.map((host) => gather(host)));

    assert.equal(new Set(ids).size, hosts.length);
    await assert.rejects(outsider.multiplayer.invoke("JoinRoom", Math.max(...ids) + 1), /room/i);
  });
});

describe("traffic", TOGETHER, () => {
  test("an event goes only to nodes with a receiver", async (t) => {
    const { redis, nodes } = await startCluster(t, 3);
    const { play, frames } = values("messagepack");
    const [player, watcher] = await Promise.all(nodes.map((node, index) => login(t, node, index + 1)));
    const subscribers = () => redis.subscribers("SpectatorHub:named:stream:1");

    await watcher.spectator.invoke("StartWatchingUser", 1);
    await player.spectator.invoke("BeginPlaySessionV2", 1, play());
    await player.spectator.invoke("SendFrameDataV2", 1, frames(100));
    await watcher.spectator.next("UserSentFrames");

    assert.equal(await subscribers(), 1);
    const gotFrames = await Promise.all(nodes.map(({ cable }) => cable.deliveries("UserSentFrames")));
    assert.deepEqual(gotFrames.map(Boolean), [false, true, false]);
    await watcher.spectator.invoke("EndWatchingUser", 1);
    await eventually("the subscription to end", async () => (await subscribers()) === 0);
  });

  test("each action costs the Redis commands that the manual lists", async (t) => {
    const { redis, nodes } = await startCluster(t, 2);
    const { play, frames, hasBeatmap } = values("messagepack");
    const [host, guest] = [await login(t, nodes[0], 1), await login(t, nodes[1], 2)];
    const watcher = await onlooker(t, nodes[1], 3);
    const costs = (expected, action) => redis.assertCost(expected, action);
    await gather(host, guest);
    await Promise.all([host.assertSeated(), guest.assertSeated()]);
    await host.spectator.invoke("BeginPlaySessionV2", 1, play());
    const sendFrames = (time) => host.spectator.invoke("SendFrameDataV2", 1, frames(time));
    await sendFrames(0);
    // The node's connection to Redis keeps its order, so by now it has heard that nobody watches.
    await operate(nodes[0], "GET", "/users/1");

    await costs({}, async () => {
      for (let call = 0; call < 100; call++) await host.metadata.invoke("GetChangesSince", call);
    });
    await costs({}, () => sendFrames(50));
    // A first join, which wakes the player's node, and the watcher's own pin.
    await costs({ SSUBSCRIBE: 1, HSCAN: 1, SPUBLISH: 3, HSET: 1 }, async () => {
      await guest.spectator.invoke("StartWatchingUser", 1);
      await host.spectator.next("UserStartedWatching");
    });
    await costs({ SPUBLISH: 1 }, async () => {
      await sendFrames(100);
      await guest.spectator.next("UserSentFrames");
    });
    await costs({ HSET: 2, SPUBLISH: 2 }, async () => {
      await goOnline(host);
      await watcher.metadata.next("UserPresenceUpdated", 1);
    });
    // The call, its save, its answer, and its one event for the one member on another node.
    await costs({ SPUBLISH: 3, EVALSHA: 1 }, () => guest.multiplayer.invoke("ChangeBeatmapAvailability", hasBeatmap));
    // Presence is in 16 groups.
    await costs({ SSUBSCRIBE: 16, HSCAN: 16 }, () => host.metadata.invoke("BeginWatchingUserPresence"));

    const [desktop, laptop] = nodes.map((node) => new Device(t, node, 4));
    await costs({ SET: 1, SSUBSCRIBE: 1 }, () => desktop.connect("multiplayer"));
    // An opening and a closing, each with a swap more since the other node changed the seat last.
    await costs({ SET: 1, EVALSHA: 3, SSUBSCRIBE: 1, SPUBLISH: 2 }, () =>
      laptop.connect("multiplayer"),
    );
    await costs({ EVALSHA: 2 }, async () => {
      await laptop.stop();
      await nodes[1].logged("[user:4]", "destroying state");
    });
  });
});

describe("an operator on another node", TOGETHER, () => {
  test("looks a user up, and kicks them", async (t) => {
    const { nodes } = await startCluster(t, 3);
    const device = await new History(t).login(nodes.slice(1), 13);

    const report = await operate(nodes[0], "GET", "/users/13");
    assert.equal(report.instance, device.instance);
    assert.equal(new Set(report.connections.map(({ node }) => node)).size, 2);
    assert.deepEqual([report.connections.length, report.history.length], [3, 3]);

    assert.deepEqual(await operate(nodes[0], "POST", "/users/13/kick"), { disconnected: 3 });
    await device.everyHubGets("DisconnectRequested");
  });

  for (const path of ["/users/13/ban", "/tokens/stolen/revocation"]) {
    test(`puts and lifts ${path}`, async (t) => {
      const { nodes } = await startCluster(t, 3);
      const token = tokenFor(13, { jti: "stolen" });
      const device = await login(t, nodes[1], 13, { token });

      assert.equal((await operate(nodes[0], "PUT", path)).disconnected, 3);
      await device.everyHubGets("DisconnectRequested");
      for (const node of nodes) assert.equal((await negotiate(node, bearer(token))).ok, false);

      await operate(nodes[2], "DELETE", path);
      for (const node of nodes) assert.equal((await negotiate(node, bearer(token))).ok, true);
    });
  }
});
