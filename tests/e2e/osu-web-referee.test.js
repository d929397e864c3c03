// Tournament tools on /referee, with the official client.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { ADMIN_TOKEN, settled } from "./helpers/cluster.js";
import { login } from "./helpers/device.js";
import { eventually } from "./helpers/inbox.js";
import { UserState, finishMatch, values } from "./helpers/osu.js";
import { startOsuWeb } from "./helpers/osu-web.js";
import { Program, scratchDirectory } from "./helpers/program.js";
import { startServer } from "./helpers/server.js";
import { tokenFor } from "./helpers/tokens.js";

const SCOPES = ["multiplayer.write_manage"];
const ROOM = { ruleset_id: 0, beatmap_id: 75, name: "Final", max_participants: 6 };

async function tool(t, server, token) {
  return (await login(t, server, 0, { protocol: "json", hubs: ["referee"], token })).referee;
}

/** A token of a tool's own OAuth client, with its row. With no `user`, it has no subject. */
async function toolToken(web, user, columns = {}) {
  const [id, expires_at] = [randomUUID(), new Date(Date.now() + 3_600_000)];
  await web.insert("oauth_access_tokens", { id, user_id: user, client_id: 40, revoked: 0, expires_at, ...columns });
  return tokenFor(user ?? "", { jti: id, aud: "40", scopes: SCOPES });
}

function refusal(method, text) {
  return { message: `An unexpected error occurred invoking '${method}' on the server. RefereeHubException: ${text}` };
}

test("a referee on one node runs a team match on another, from creation to close", async (t) => {
  const web = await startOsuWeb(t);
  const flags = ["--redis-url", web.redis.url, "--admin-token", ADMIN_TOKEN];
  const nodes = [await web.serve(flags), await web.serve(flags)];
  await settled(web.redis, ...nodes);
  await Promise.all([web.addUser(1), web.addBeatmap(76)]);
  const players = [await web.login(nodes[0], 7), await web.login(nodes[1], 8)];

  const maker = await tool(t, nodes[0], await toolToken(web, 1));
  const made = await maker.invoke("MakeRoom", ROOM);
  const { room_id, password } = made;
  const noMods = { required_mods: [], allowed_mods: [], freestyle: false };
  assert.deepEqual(made, {
    room_id,
    chat_channel_id: room_id + 500,
    name: "Final",
    password,
    state: { type: "head_to_head", locked: false, slots: [1, null, null, null, null, null] },
    playlist: [{ id: 9000, ruleset_id: 0, beatmap_id: 75, ...noMods, was_played: false, order: 0 }],
    players: [],
    referees: [{ user_id: 1 }],
  });

  // The tool restarts, and comes back through the other node. Its room waits for it.
  await maker.stop();
  await nodes[0].metricReaches('oneseat_connections{hub="RefereeHub"}', 0);
  const referee = await tool(t, nodes[1], await toolToken(web, 1));
  assert.deepEqual(await referee.invoke("ListRooms"), { room_ids: [room_id] });
  const endsAt = await eventually("the empty room's end time", async () => (await web.room(room_id)).ends_at);
  assert(endsAt > Date.now() + 25 * 60_000);
  await referee.invoke("JoinRoom", room_id);
  assert.equal((await web.room(room_id)).ends_at, null);

  // A second connection of the same referee comes and goes.
  const second = await tool(t, nodes[0], await toolToken(web, 1));
  await second.invoke("JoinRoom", room_id);
  await second.stop();

  await referee.invoke("ChangeRoomSettings", room_id, { type: "team_versus" });
  const notConnected = refusal("InvitePlayer", "Error 19: The specified user is not connected to multiplayer.");
  await assert.rejects(referee.invoke("InvitePlayer", room_id, 1), notConnected);
  for (const { user, multiplayer } of players) {
    await referee.invoke("InvitePlayer", room_id, user);
    await multiplayer.next("Invited", 1, room_id, password);
    await multiplayer.invoke("JoinRoomWithPassword", room_id, password);
    await referee.next("UserJoined", { room_id, user_id: user });
  }
  await referee.invoke("SetLockState", room_id, { locked: true });
  await referee.invoke("MoveUser", room_id, { user_id: 7, slot: 5, team: "blue" });
  await referee.invoke("MoveUser", room_id, { user_id: 8, slot: 1, team: 0 });
  await assert.rejects(referee.invoke("EditCurrentPlaylistItem", room_id, { beatmap_id: 99 }), /Error 6: /);
  await referee.invoke("EditCurrentPlaylistItem", room_id, { beatmap_id: 76, required_mods: [{ acronym: "HD" }] });
  const [{ playlist_item }] = await referee.next("PlaylistItemChanged");
  assert.deepEqual([playlist_item.beatmap_id, playlist_item.required_mods], [76, [{ acronym: "HD", settings: {} }]]);

  for (const { multiplayer } of players) {
    await multiplayer.invoke("ChangeBeatmapAvailability", values("messagepack").hasBeatmap);
    await multiplayer.invoke("ChangeState", UserState.Ready);
  }
  await referee.invoke("StartMatch", room_id, { countdown: null });
  const lineup = { type: "team_versus", teams: { 7: "blue", 8: "red" }, slots: { 1: 0, 7: 5, 8: 1 } };
  await referee.next("MatchStarted", { room_id, playlist_item_id: 9000, ...lineup });
  for (const { multiplayer } of players) {
    for (const state of [UserState.Loaded, UserState.ReadyForGameplay]) await multiplayer.invoke("ChangeState", state);
  }
  await finishMatch(...players);
  await referee.next("MatchCompleted", { room_id, playlist_item_id: 9000 });

  await referee.invoke("CloseRoom", room_id);
  for (const { multiplayer } of players) await multiplayer.next("UserKicked");
  await nodes[0].metricReaches("oneseat_rooms", 0);
  assert.deepEqual(await web.history(room_id), [
    ...["room_created 1", "player_joined 1", "player_left 1", "player_joined 1", "player_joined 7", "player_joined 8"],
    ...["game_started 9000", "game_completed 9000", "player_kicked 7", "player_kicked 8", "room_disbanded 1"],
  ]);
  assert.deepEqual(await referee.invoke("ListRooms"), { room_ids: [] });
  const notReferee = refusal("JoinRoom", "Error 2: You are not a referee in the specified room.");
  await assert.rejects(referee.invoke("JoinRoom", room_id), notReferee);
});

test("each joined referee is told when their room turns out to be ended in the database", async (t) => {
  const web = await startOsuWeb(t);
  const server = await web.serve();
  await Promise.all([web.addUser(1), web.addUser(2)]);
  const tools = await Promise.all([1, 2].map(async (user) => tool(t, server, await toolToken(web, user))));
  const [host, guest] = tools;
  const { room_id } = await host.invoke("MakeRoom", ROOM);
  await host.invoke("AddReferee", room_id, 2);
  await guest.invoke("JoinRoom", room_id);

  await web.sql("UPDATE multiplayer_rooms SET ends_at = NOW() - INTERVAL 1 MINUTE WHERE id = ?", [room_id]);
  await assert.rejects(host.invoke("ChangeRoomSettings", room_id, { name: "Replay" }), /Error 2: /);
  await server.metricReaches("oneseat_rooms", 0);
  for (const [index, referee] of tools.entries()) {
    await referee.next("RefereeRemoved");
    assert.deepEqual(referee.received("RefereeRemoved"), [[{ room_id, user_id: index + 1 }]]);
  }
});

test("a tool needs its scope and a live token, and a delegated one acts as its client's owner", async (t) => {
  const web = await startOsuWeb(t);
  const server = await web.serve();
  await Promise.all([web.addUser(1), web.addUser(2), web.insert("oauth_clients", { id: 40, user_id: 2 })]);

  await assert.rejects(tool(t, server, await web.issueToken(1)), /403/);
  await assert.rejects(tool(t, server, await toolToken(web, 1, { revoked: 1 })), /401/);
  await assert.rejects(tool(t, server, await toolToken(web, null, { scopes: "[]" })), /401/);
  const bot = await tool(t, server, await toolToken(web, null, { scopes: '["delegate"]' }));
  await bot.invoke("Ping", "hello");
  await bot.next("Pong", "Hi user2! Here's your message back: hello");
});

test("with the embedded world too, a referee displaces no game, and an empty room holds no drain", async (t) => {
  const server = await startServer(t);
  const game = await login(t, server, 1);
  const [host, guest] = await Promise.all([1, 2].map((user) => tool(t, server, tokenFor(user, { scopes: SCOPES }))));
  const { room_id } = await host.invoke("MakeRoom", ROOM);
  await host.invoke("AddReferee", room_id, 2);
  await guest.next("RefereeInvited", { room_id });
  await guest.invoke("JoinRoom", room_id);
  await game.assertSeated();

  await host.stop();
  await guest.next("RefereeRemoved", { room_id, user_id: 1 });
  await server.beginDrain();
  assert.equal((await guest.next("CountdownStarted"))[0].type, "server_shutting_down");
  await Promise.all([guest.stop(), game.stop()]);
  assert.equal(await server.exited(), 0);
});

test("the manual's script runs", async (t) => {
  const server = await startServer(t);
  const page = readFileSync(new URL("../../docs/osu/referee.md", import.meta.url), "utf8");
  const script = join(scratchDirectory(), "referee.mjs");
  const source = page.match(/^```js\n(.*?)^```/ms)[1];
  const library = new URL("node_modules/@microsoft/signalr/dist/cjs/index.js", import.meta.url);
  writeFileSync(script, source.replace("@microsoft/signalr", library));
  const player = await login(t, server, 7);

  const program = new Program(t, [process.execPath, script, server.url, tokenFor(1, { scopes: SCOPES }), "7"]);
  const [, room, password] = await player.multiplayer.next("Invited");
  await player.multiplayer.invoke("JoinRoomWithPassword", room, password);
  await player.multiplayer.invoke("ChangeBeatmapAvailability", values("messagepack").hasBeatmap);
  await player.multiplayer.invoke("ChangeState", UserState.Ready);
  await player.multiplayer.next("LoadRequested");
  for (const state of [UserState.Loaded, UserState.ReadyForGameplay]) {
    await player.multiplayer.invoke("ChangeState", state);
  }
  await finishMatch(player);
  assert.equal(await program.exited(), 0);
});
