// Rooms under --osu-web: made by osu-web, and kept up to date in its tables.

import assert from "node:assert/strict";
import { test } from "node:test";

import { eventually } from "./helpers/inbox.js";
import { startOsuWeb } from "./helpers/osu-web.js";
import { UserState, finishMatch, gather, startMatch, values } from "./helpers/osu.js";

const json = { protocol: "json", hubs: ["multiplayer"] };
const item = (fields) => ({ beatmapId: 75, beatmapChecksum: "a5b99395", ...fields });
const pick = (row, ...names) => names.map((name) => row[name]);

async function setUp(t, users, flags) {
  const web = await startOsuWeb(t);
  const server = await web.serve(flags);
  const devices = [];
  // With hundreds of sockets at once, this process could leave one silent until the server gives up.
  for (let next = 0; next < users.length; next += 10) {
    devices.push(...(await Promise.all(users.slice(next, next + 10).map((user) => web.login(server, user, json)))));
  }
  return { web, server, devices };
}

test("a room is requested from osu-web, and built from the rows that it wrote", async (t) => {
  const { web, devices } = await setUp(t, [7]);
  const name = "Robert'); DROP TABLE 🎵";
  web.interop.intercept = ({ body }) => void (body?.name && (body.name = name));
  const requiredMods = [{ acronym: "dt", settings: { speed_change: 1.25 } }];
  const settings = { name: "raw", password: "pw", matchType: 2, queueMode: 2, autoSkip: true, maxParticipants: 4 };
  const room = await devices[0].multiplayer.invoke("CreateRoom", {
    settings: { ...settings, autoStartDuration: 305_000_000 },
    playlist: [item({ beatmapChecksum: "outdated", requiredMods, allowedMods: [{ acronym: "HD" }] })],
  });

  const mods = { required_mods: [{ ...requiredMods[0], acronym: "DT" }], allowed_mods: [{ acronym: "HD" }] };
  assert.deepEqual((await web.interop.requests.take()).body, {
    user_id: 7,
    tournament_mode: false,
    name,
    password: "pw",
    type: "team_versus",
    queue_mode: "all_players_round_robin",
    auto_start_duration: 30,
    auto_skip: true,
    max_participants: 4,
    playlist: [{ beatmap_id: 75, ruleset_id: 0, freestyle: false, ...mods }],
  });
  assert.deepEqual(pick(room, "roomId", "channelId"), [4000, 4500]);
  assert.deepEqual(room.settings, { ...settings, name, autoStartDuration: 300_000_000, playlistItemId: 9000 });
  const first = pick(room.playlist[0], "id", "ownerId", "beatmapChecksum", "starRating", "requiredMods");
  assert.deepEqual(first, [9000, 7, "a5b99395", 2.5, mods.required_mods]);
  assert.deepEqual(pick(await web.room(4000), "name", "ends_at", "participant_count", "present"), [name, null, 1, [7]]);
  const join = { method: "PUT", route: "/_lio/multiplayer/rooms/4000/users/7", body: { password: "pw" } };
  assert.deepEqual(await web.interop.requests.take(), join);
});

test("a room's life is written as it happens, across two nodes", async (t) => {
  const web = await startOsuWeb(t);
  const nodes = await Promise.all([0, 1].map(() => web.serve(["--redis-url", web.redis.url])));
  for (const node of nodes) await eventually("the cluster", async () => (await node.admin("/readyz")).ok);
  const [host, guest, third] = await Promise.all([7, 8, 9].map((id) => web.login(nodes[id % 2], id, json)));
  const id = await gather(host, guest, third);
  const stored = async (...names) => pick(await web.room(id), ...names);
  assert.deepEqual(await stored("participant_count", "present"), [3, [7, 8, 9]]);
  await web.sql("UPDATE multiplayer_rooms_high SET total_score = 5");

  await host.multiplayer.invoke("KickUser", 9);
  assert.deepEqual(await stored("participant_count", "present"), [2, [7, 8]]);
  const settings = { name: "Finals", matchType: 2, maxParticipants: 4, autoSkip: true, autoStartDuration: 6e9 };
  await host.multiplayer.invoke("ChangeSettings", settings);
  const changed = await stored("name", "password", "type", "max_participants", "auto_skip", "auto_start_duration");
  assert.deepEqual(changed, ["Finals", "", "team_versus", 4, 1, 600]);

  await startMatch(host, guest);
  assert.deepEqual(await stored("status"), ["playing"]);
  await web.sql("UPDATE osu_beatmaps SET checksum = 'updated', difficultyrating = 3");
  await finishMatch(host, guest);
  const [repeat] = await guest.multiplayer.next("PlaylistItemAdded");
  assert.deepEqual(pick(repeat, "id", "beatmapChecksum", "starRating"), [9001, "updated", 3]);
  const [status, items] = await stored("status", "items");
  assert.equal(status, "idle");
  assert.deepEqual(items.map((it) => pick(it, "id", "expired", "playlist_order")), [[9000, 1, 0], [9001, 0, 0]]);
  const [[played]] = guest.multiplayer.received("PlaylistItemChanged");
  assert.deepEqual(new Date(played.playedAt), items[0].played_at);
  assert(Math.abs(items[0].played_at - Date.now()) < 60_000);
  const detailed = "SELECT * FROM multiplayer_realtime_room_events WHERE event_detail IS NOT NULL";
  const [{ event_detail }] = await web.sql(detailed);
  const lineup = { room_type: "team_versus", teams: { 7: "red", 8: "blue" }, slots: { 7: 0, 8: 1 } };
  assert.deepEqual(JSON.parse(event_detail), lineup);

  for (const { multiplayer } of [host, guest]) await multiplayer.invoke("ChangeState", UserState.Idle);
  await startMatch(host, guest);
  await host.multiplayer.invoke("AbortMatch");
  await host.stop();
  await guest.multiplayer.next("UserLeft");
  assert.deepEqual(await stored("user_id", "present"), [8, [8]]);
  await guest.multiplayer.invoke("LeaveRoom");

  const ended = await web.room(id);
  assert.deepEqual(pick(ended, "participant_count", "present"), [3, []]);
  assert(ended.ends_at && ended.items.length === 3 && ended.items.every((it) => it.expired && it.played_at));
  assert.deepEqual(await web.history(id), [
    ...["room_created 7", "player_joined 7", "player_joined 8", "player_joined 9", "player_kicked 9"],
    ...["game_started 9000", "game_completed 9000", "game_started 9001", "game_aborted 9001"],
    ...["host_changed 8", "player_left 7", "room_disbanded 8"],
  ]);
  assert.deepEqual(await web.sql("SELECT DISTINCT total_score FROM multiplayer_rooms_high"), [{ total_score: 5 }]);
  await eventually("an empty chat", () => web.interop.chats.get(id).size === 0);
  await assert.rejects(third.multiplayer.invoke("JoinRoom", id), /Failed to join/);
  assert.equal(await gather(guest), id + 1);
});

test("an item is committed before it is announced, and stays once it has a score token", async (t) => {
  const { web, devices } = await setUp(t, [7, 8]);
  const [host, guest] = devices;
  const id = await gather(host, guest);
  await host.multiplayer.invoke("ChangeSettings", { name: "Turns", matchType: 1, queueMode: 2 });
  const rows = async () => (await web.room(id)).items.map((it) => pick(it, "id", "owner_id", "playlist_order"));

  // While the test holds the room's row, nothing can be committed.
  const blocker = web.mysql.connect(web.name);
  t.after(() => blocker.end());
  const lock = await blocker.getConnection();
  await lock.query("BEGIN; SELECT id FROM multiplayer_rooms FOR UPDATE");
  const adding = host.multiplayer.invoke("AddPlaylistItem", item());
  const waits = "SELECT 1 FROM information_schema.processlist WHERE user = ? AND info LIKE '%FOR UPDATE'";
  await eventually("the write to wait", async () => (await web.sql(waits, [web.name])).length > 0);
  await guest.multiplayer.invoke("GetMatchmakingPools");
  assert.deepEqual(guest.multiplayer.received("PlaylistItemAdded"), []);
  await lock.query("COMMIT");
  await adding;

  await guest.multiplayer.invoke("AddPlaylistItem", item());
  assert.deepEqual(await rows(), [[9000, 7, 0], [9001, 7, 2], [9002, 8, 1]]);
  const edit = item({ id: 9002, rulesetId: 3, requiredMods: [{ acronym: "HD" }] });
  await host.multiplayer.invoke("EditPlaylistItem", edit);
  const edited = (await web.room(id)).items[2];
  assert.deepEqual([edited.owner_id, edited.ruleset_id, JSON.parse(edited.required_mods)], [7, 3, [{ acronym: "HD" }]]);

  await web.insert("score_tokens", { user_id: 8, playlist_item_id: 9001 });
  await assert.rejects(host.multiplayer.invoke("RemovePlaylistItem", 9001), /already been played/);
  await host.multiplayer.invoke("RemovePlaylistItem", 9000);
  assert.deepEqual(await rows(), [[9001, 7, 0], [9002, 7, 1]]);
  assert.deepEqual(host.multiplayer.received("PlaylistItemRemoved"), [[9000]]);

  await web.insert("multiplayer_score_links", { score_id: 1, user_id: 8, playlist_item_id: 9001 });
  for (const { multiplayer } of devices) await multiplayer.invoke("LeaveRoom");
  assert.deepEqual((await web.room(id)).items.map((it) => it.expired), [0, 1]);
});

test("a new name passes the word filters", async (t) => {
  const { web, devices } = await setUp(t, [7, 8]);
  await web.insert("chat_filters", { match: "darn", replacement: "d**n" });
  await web.insert("chat_filters", { match: "spam", replacement: "", block: 1, whitespace_delimited: 1 });
  const id = await gather(...devices);
  const rename = (device, name) => device.multiplayer.invoke("ChangeSettings", { name, matchType: 1 });

  await assert.rejects(rename(devices[0], "Free SPAM!"), /You can't say that\./);
  await assert.rejects(rename(devices[1], "Free SPAM!"), /not the host/);
  await rename(devices[0], "Darned spammers");
  assert.equal((await devices[1].multiplayer.next("SettingsChanged"))[0].name, "d**ned spammers");
  assert.equal((await web.room(id)).name, "d**ned spammers");
});

test("osu-web's refusals reach the player, its faults do not, and no refusal leaves a listed room", async (t) => {
  const { web, server, devices } = await setUp(t, [7, 8], ["--max-rooms", "1"]);
  const create = (device = devices[0]) => device.multiplayer.invoke("CreateRoom", values("json").newRoom());
  const listed = () => web.sql("SELECT user_id FROM multiplayer_rooms WHERE ends_at IS NULL OR ends_at > NOW()");
  const answers = [[403, { error: "Can't do that while silenced." }], [422, {}], [502]];
  web.interop.intercept = () => answers.shift();
  await assert.rejects(create(), /: Can't do that while silenced\.$/);
  await assert.rejects(create(), /: 422: Unprocessable Entity$/);

  const { secret } = web.interop;
  web.interop.secret = "rotated";
  await assert.rejects(create(), /on the server\.$/);
  await server.logged("invalid_signature");
  web.interop.secret = secret;
  await create();
  assert.deepEqual(answers, []);

  await assert.rejects(create(devices[1]));
  await eventually("the room over the limit to end", async () => (await listed()).length === 1);
  await assert.rejects(create(), /already in another room/);
  await server.beginDrain();
  await assert.rejects(create(devices[1]), /Server is shutting down/);
  assert.equal((await web.sql("SELECT id FROM multiplayer_rooms")).length, 2);

  await devices[0].stop();
  await devices[1].stop();
  assert.equal(await server.exited(), 0);
  assert.deepEqual(await listed(), []);
  assert.equal(web.interop.chats.get(4000).size, 0);
  assert.deepEqual(server.lines(secret), []);
});

test("100 members leave at once, and the tables and the chat agree", async (t) => {
  const { web, devices } = await setUp(t, Array.from({ length: 100 }, (_, index) => 100 + index));
  const [host, ...guests] = devices;
  const id = await gather(host);
  while (guests.length > 0) await Promise.all(guests.splice(0, 11).map((it) => it.multiplayer.invoke("JoinRoom", id)));
  assert.equal((await web.room(id)).present.length, 100);
  await Promise.all(devices.map((device) => device.stop()));
  await eventually("the room to end", async () => (await web.room(id)).ends_at);

  assert.deepEqual(pick(await web.room(id), "participant_count", "present"), [100, []]);
  const history = await web.history(id);
  const count = (kind) => history.filter((entry) => entry.startsWith(kind)).length;
  assert.deepEqual(["player_joined", "player_left", "room_disbanded"].map(count), [100, 99, 1]);
  await eventually("201 requests", () => web.interop.requests.all.length === 201);
  await eventually("an empty chat", () => web.interop.chats.get(id).size === 0);
});
