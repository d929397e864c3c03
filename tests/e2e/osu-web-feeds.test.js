// The metadata hub's feeds, on two nodes around one real MySQL.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { layCable } from "./helpers/cable.js";
import { ADMIN_TOKEN, TOGETHER, settled } from "./helpers/cluster.js";
import { eventually } from "./helpers/inbox.js";
import { startOsuWeb } from "./helpers/osu-web.js";
import { PROCESSED, announce, listening } from "./helpers/plays.js";
import { startRedis } from "./helpers/redis.js";

const METADATA = { hubs: ["metadata"] };

/** The first node starts alone, so the cluster's tasks are its own. */
async function startTwoNodes(t, web, env) {
  const redis = await startRedis(t);
  const start = () => web.serve(["--redis-url", redis.url], { ONESEAT_ADMIN_TOKEN: ADMIN_TOKEN, ...env });
  const first = await start();
  await first.logged("running the task room scores");
  if (env?.TRACK_BUILD_USER_COUNTS) await first.logged("running the task build counts");
  const nodes = [first, await start()];
  await settled(redis, ...nodes);
  return nodes;
}

/** A MessagePack client of the metadata hub on each node. The queries of their logins are over. */
async function oneOnEach(web, nodes) {
  const devices = await Promise.all(nodes.map((node, index) => web.login(node, 100 + index, METADATA)));
  for (const device of devices) await device.assertSeated();
  return devices.map((it) => it.metadata);
}

async function addRoom(web, columns, items = 1) {
  const id = await web.insert("multiplayer_rooms", { name: "room", type: "playlists", ...columns });
  const item = { room_id: id, owner_id: 1, beatmap_id: 75, ruleset_id: 0 };
  const room = { id, items: [] };
  while (room.items.length < items) room.items.push(await web.insert("multiplayer_playlist_items", item));
  return room;
}

async function addScore(web, id, playlist_item_id, user_id, total_score, passed = 1) {
  await web.insert("scores", { id, user_id, total_score, passed });
  await web.insert("multiplayer_score_links", { score_id: id, user_id, playlist_item_id });
}

describe("feeds", TOGETHER, () => {
  test("everyone hears once of the daily challenge and of changed beatmaps, across an outage", async (t) => {
    const web = await startOsuWeb(t);
    const hours = (count) => new Date(Date.now() + count * 3_600_000);
    const challenge = (from, to) => ({ category: "daily_challenge", starts_at: hours(from), ends_at: hours(to) });
    for (const columns of [challenge(-2, -1), challenge(1, 2)]) await addRoom(web, columns);
    await web.insert("bss_process_queue", { beatmapset_id: 999 });
    const nodes = await startTwoNodes(t, web);
    const clients = await oneOnEach(web, nodes);
    for (const client of clients) await client.next("DailyChallengeUpdated", null);
    const today = await addRoom(web, challenge(-1, 1));
    for (const client of clients) await client.next("DailyChallengeUpdated", [today.id]);
    const late = await web.login(nodes[1], 7, { ...METADATA, protocol: "json" });
    assert.deepEqual(await late.metadata.next("DailyChallengeUpdated"), [{ roomId: today.id }]);

    await web.cable.reset();
    await assert.rejects(clients[0].invoke("GetChangesSince", 0), /unexpected error/);
    const sets = Array.from({ length: 52 }, (_, index) => 10 + (index % 40));
    await web.sql("INSERT INTO bss_process_queue (beatmapset_id) VALUES ?", [sets.map((set) => [set])]);
    await web.sql("UPDATE multiplayer_rooms SET ends_at = ? WHERE id = ?", [hours(-0.5), today.id]);
    await web.cable.mend();

    const pages = [[sets.slice(0, 50), 51], [sets.slice(50), 53]];
    for (const client of clients) {
      await client.next("BeatmapSetsUpdated", pages[1]);
      await client.next("DailyChallengeUpdated", null);
      assert.deepEqual(client.received("BeatmapSetsUpdated"), pages.map((page) => [page]));
      assert.deepEqual(client.received("DailyChallengeUpdated"), [[null], [[today.id]], [null]]);
    }
    assert.deepEqual(await clients[0].invoke("GetChangesSince", 1), pages[0]);
    assert.deepEqual(await clients[0].invoke("GetChangesSince", 53), [[], 53]);
  });

  test("a room's statistics count passing scores of users in good standing, on every item", async (t) => {
    const web = await startOsuWeb(t);
    await Promise.all([web.addUser(1), web.addUser(2, { user_warnings: 1 }), web.addUser(3, { user_type: 1 })]);
    const { id, items } = await addRoom(web, { category: "spotlight" }, 2);
    await addScore(web, 1, items[1], 1, 99_999);
    await addScore(web, 2, items[1], 1, 5_000_000);
    await addScore(web, 3, items[1], 1, 100_000, 0);
    await addScore(web, 4, items[1], 2, 100_000);
    await addScore(web, 5, items[1], 3, 100_000);
    const [client] = await oneOnEach(web, [await web.serve()]);
    const bins = (counts) => Object.assign(Array(13).fill(0), counts);
    const watch = (room) => client.invoke("BeginWatchingMultiplayerRoom", room);

    const unplayed = [items[0], bins({}), 0, 0];
    assert.deepEqual(await watch(id), [unplayed, [items[1], bins({ 0: 1, 12: 1 }), 5_099_999, 2]]);
    await addScore(web, 6, items[1], 1, 100_000);
    assert.deepEqual(await watch(id), [unplayed, [items[1], bins({ 0: 1, 1: 1, 12: 1 }), 5_199_999, 6]]);
    for (let unknown = 1; unknown < 64; unknown++) assert.deepEqual(await watch(-unknown), []);
    await assert.rejects(watch(0), /more than 64 rooms/);
  });

  test("a room's watchers hear once of each passing score, with its rank, also after a node leaves", async (t) => {
    const web = await startOsuWeb(t);
    const [room, match] = [await addRoom(web), await addRoom(web, { type: "head_to_head" })];
    const [item] = room.items;
    const standings = [[1, 500, 4], [2, 900, 1], [3, 500, 2], [4, 500, 9], [5, 999, 1]];
    for (const [user_id, total_score, last_score_id] of standings) {
      await web.addUser(user_id, { user_warnings: user_id === 5 });
      await web.insert("multiplayer_rooms_high", { room_id: room.id, user_id, total_score, last_score_id });
    }
    await addScore(web, 2, match.items[0], 1, 700);
    await addScore(web, 3, item, 1, 600, 0);
    await addScore(web, 4, item, 1, 500);
    await addScore(web, 5, item, 1, 400);
    await web.insert("multiplayer_scores_high", { user_id: 1, playlist_item_id: item, score_id: 4 });
    const nodes = await startTwoNodes(t, web);
    const clients = await oneOnEach(web, nodes);
    for (const client of clients) {
      for (const { id } of [room, match]) await client.invoke("BeginWatchingMultiplayerRoom", id);
    }
    await listening(web, 2);

    for (const score of [1, 2, 3, 4, 5]) await announce(web, score);
    const events = [[room.id, item, 4, 1, 500, 3], [room.id, item, 5, 1, 400, null]];
    for (const client of clients) {
      await client.next("MultiplayerRoomScoreSet", events[1]);
      assert.deepEqual(client.received("MultiplayerRoomScoreSet").flat(), events);
    }

    const stopped = (await web.login(nodes[1], 7, METADATA)).metadata;
    await stopped.invoke("BeginWatchingMultiplayerRoom", room.id);
    await stopped.invoke("EndWatchingMultiplayerRoom", room.id);
    await clients[0].stop();
    nodes[0].signal("SIGTERM");
    await nodes[0].exited();
    await eventually("the other node to take over", async () => {
      await announce(web, 4);
      return clients[1].received("MultiplayerRoomScoreSet").length > 2;
    });
    await stopped.invoke("GetChangesSince", 0);
    assert.deepEqual(stopped.received("MultiplayerRoomScoreSet"), []);
  });

  test("a room's watchers hear once of each score while the subscription is replaced", async (t) => {
    const web = await startOsuWeb(t);
    const [room, cable] = [await addRoom(web), await layCable(t, web.redis)];
    const server = await web.serve([], { REDIS_HOST: `127.0.0.1:${cable.port}` });
    const [client] = await oneOnEach(web, [server]);
    await client.invoke("BeginWatchingMultiplayerRoom", room.id);
    await listening(web);
    const scores = [];
    const announceNext = async () => {
      const score = scores.push(scores.length + 1);
      await addScore(web, score, room.items[0], 1, 500);
      await announce(web, score);
    };

    // The server subscribes anew when its connection for commands has been replaced.
    await cable.delay(100);
    const before = await cable.deliveries("subscribe");
    await web.redis.call("CLIENT", "KILL", "TYPE", "normal");
    await eventually("a new subscription", async () => {
      await announceNext();
      return (await cable.deliveries("subscribe")) > before;
    });
    await eventually("the old one to end", async () => {
      await announceNext();
      return (await web.redis.call("PUBSUB", "NUMSUB", PROCESSED))[1] === 1;
    });
    await announceNext();
    await client.next("MultiplayerRoomScoreSet", [room.id, room.items[0], scores.length, 1, 500, null]);
    assert.deepEqual(client.received("MultiplayerRoomScoreSet").map(([event]) => event[2]), scores);
  });

  test("a release's count is the sum of its platforms' users on all nodes", async (t) => {
    const web = await startOsuWeb(t);
    const [linux, windows, barred] = ["aa", "bb", "cc"].map((byte) => byte.repeat(16));
    await web.insert("osu_builds", { build_id: 1, version: "2026.1.0", stream_id: 7, users: 50 });
    await web.insert("osu_builds", { build_id: 2, version: "2026.1.0", stream_id: 5, users: 50 });
    for (const [version, hash] of [["lazer-linux", linux], ["tachyon-windows", windows], ["lazer-ios", barred]]) {
      const build = { version: `2026.1.0-${version}`, hash: Buffer.from(hash, "hex"), allow_bancho: hash !== barred };
      await web.insert("osu_builds", build);
    }
    const counts = async () => (await web.sql("SELECT users FROM osu_builds WHERE build_id < 3")).map((it) => it.users);
    const nodes = await startTwoNodes(t, web, { TRACK_BUILD_USER_COUNTS: "1" });
    await eventually("the first count", async () => (await counts())[0] === 0);

    for (const [user, hash] of [linux, windows.toUpperCase(), barred, "?", linux].entries()) {
      const options = { ...METADATA, headers: { "X-Osu-Version-Hash": hash } };
      // A user counts once the hub has set them up, which is before it answers a call.
      await (await web.login(nodes[user % 2], user + 1, options)).assertSeated();
    }
    // The next count is minutes away, but a node that takes over makes one at once.
    await nodes[0].beginDrain();
    await eventually("the second count", async () => (await counts())[0] !== 0);
    assert.deepEqual(await counts(), [3, 50]);
  });
});
