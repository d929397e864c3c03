// Nodes drain and are replaced while people play.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { TOGETHER, finishUncut, leavesNothing, operate, startCluster, startNode } from "./helpers/cluster.js";
import { login } from "./helpers/device.js";
import { History } from "./helpers/history.js";
import { PlayState, finishMatch, gather, startMatch, values } from "./helpers/osu.js";

const OPTIONS = { flags: ["--drain-notice", "500ms"] };
const { play, frames, timeOf } = values("messagepack");

/** Drains a node, and waits until it has let go of a user who came for that purpose. */
async function drainPastNotice(t, node) {
  const idler = await login(t, node, 1000, { hubs: ["metadata"] });
  await node.beginDrain();
  assert.equal((await idler.metadata.closed()).allowReconnect, true);
}

describe("a rollout", TOGETHER, () => {
  test("replaces every node in turn, and cuts no match", async (t) => {
    const { redis, nodes } = await startCluster(t, 2, OPTIONS);
    const history = new History(t);

    for (let round = 0; round < 2; round++) {
      const [old, other] = nodes;
      const places = [old, other, [old, other], [other, old]];
      const players = await Promise.all(places.map((place, index) => history.login(place, index + 1)));
      const [{ spectator: host }] = players;
      await gather(...players);
      await startMatch(...players);
      await host.invoke("BeginPlaySessionV2", 1, play());

      const next = await startNode(t, redis.url, OPTIONS);
      await drainPastNotice(t, old);
      const newcomer = await history.login(next, 5 + round);
      await newcomer.spectator.invoke("StartWatchingUser", 1);
      await newcomer.spectator.next("UserBeganPlaying", 1);
      await host.invoke("SendFrameDataV2", 1, frames(100));
      assert.equal(timeOf((await newcomer.spectator.next("UserSentFrames", 1))[1]), 100);
      await host.invoke("EndPlaySessionV2", 1, PlayState.Passed);
      await finishUncut(players);

      for (const player of players) await player.multiplayer.invoke("LeaveRoom");
      assert.equal(await old.exited(), 0);
      nodes.splice(0, 2, other, next);
    }

    await history.assertOneOwner();
    await leavesNothing(redis, nodes, history.devices);
  });

  test("moves a room whose members are all elsewhere, and lets others join it", async (t) => {
    const { redis, nodes } = await startCluster(t, 2, OPTIONS);
    const [old, next] = nodes;
    const [founder, guest, latecomer] = [await login(t, old, 1), await login(t, next, 2), await login(t, next, 3)];
    const room = await gather(founder, guest);
    await founder.stop();
    await guest.multiplayer.next("HostChanged", 2);

    await old.beginDrain();
    assert.equal(await old.exited(), 0);
    await latecomer.multiplayer.invoke("JoinRoom", room);
    await startMatch(guest, latecomer);
    await finishMatch(guest, latecomer);
    assert.equal((await operate(next, "GET", "/status")).rooms, 1);

    for (const { multiplayer } of [guest, latecomer]) await multiplayer.invoke("LeaveRoom");
    assert.deepEqual(latecomer.multiplayer.received("UserKicked"), []);
    await leavesNothing(redis, [next], [guest, latecomer]);
  });

  test("holds a user's connections while they work on another node", async (t) => {
    const { nodes } = await startCluster(t, 2, OPTIONS);
    const [old, next] = nodes;
    const player = await login(t, old, 13, { hubs: ["metadata"] });
    await player.connect("spectator", next);
    await player.spectator.invoke("BeginPlaySessionV2", 1, play());

    await drainPastNotice(t, old);
    await player.assertSeated();
    await player.spectator.invoke("EndPlaySessionV2", 1, PlayState.Passed);

    assert.equal((await player.metadata.closed()).allowReconnect, true);
    assert.equal(await old.exited(), 0);
    assert(player.spectator.isOpen);
  });
});
