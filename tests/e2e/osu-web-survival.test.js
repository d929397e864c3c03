// Rooms, ranked matches and the queue while MySQL or osu-web is away, and when their node dies.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { describe, test } from "node:test";

import { TOGETHER } from "./helpers/cluster.js";
import { login } from "./helpers/device.js";
import { eventually } from "./helpers/inbox.js";
import { finishMatch, gather, startMatch } from "./helpers/osu.js";
import { startOsuWeb } from "./helpers/osu-web.js";
import { scratchDirectory } from "./helpers/program.js";
import { JSON_ON_ONE_HUB, Stage, meet, playRound, queueUp, reaches, startLadder } from "./helpers/ranked.js";
import { tokenFor } from "./helpers/tokens.js";

const logins = (web, server, ...users) => Promise.all(users.map((user) => web.login(server, user, JSON_ON_ONE_HUB)));
const column = async (web, query) => (await web.sql(query)).map((row) => Object.values(row).join(" "));

async function skipToFirstCard([first]) {
  await reaches(first, Stage.RoundWarmup);
  for (let stage = 0; stage < 3; stage++) await first.multiplayer.invoke("MatchmakingSkipToNextStage");
}

/** After two rounds that user 7 has won, both leave, and every row is there once. */
async function assertStoredOnce(web, room, players) {
  const { winningUserId, users } = await reaches(players[1], Stage.Ended);
  for (const { multiplayer } of players) await multiplayer.invoke("LeaveRoom");
  const results = () => column(web, "SELECT user_id, result, elo_after FROM matchmaking_user_elo_history ORDER BY 1");
  await eventually("the last writes", async () => (await web.room(room)).ends_at && (await results()).length > 0);
  assert.equal(winningUserId, 7);
  assert.deepEqual(await results(), [`7 win ${users[7].ratingAfter}`, `8 loss ${users[8].ratingAfter}`]);
  const notes = await column(web, "SELECT event_type FROM matchmaking_room_events ORDER BY id");
  assert.deepEqual(notes, ["room_created", "user_join", "user_join", "user_pick", "user_pick"]);
  const games = (await web.room(room)).items.flatMap(({ id }) => [`game_started ${id}`, `game_completed ${id}`]);
  const [first, second] = players.map((it) => it.user);
  const joins = [`player_joined ${first}`, `player_joined ${second}`];
  assert.deepEqual(await web.history(room), [...joins, ...games, `player_left ${first}`, `room_disbanded ${second}`]);
  // Both beatmaps began alike and met the same scores, so one that was rated twice would differ.
  const sigmas = await column(web, "SELECT rating_sig FROM matchmaking_pool_beatmaps");
  assert.deepEqual(sigmas, [sigmas[0], sigmas[0]]);
}

async function referee(t, web, server) {
  const [jti, expires_at] = [randomUUID(), new Date(Date.now() + 3_600_000)];
  await web.insert("oauth_access_tokens", { id: jti, user_id: 1, revoked: 0, expires_at });
  const token = tokenFor(1, { jti, scopes: ["multiplayer.write_manage"] });
  return (await login(t, server, 1, { protocol: "json", hubs: ["referee"], token })).referee;
}

describe("osu!'s rooms in a fault", TOGETHER, () => {
  test("a ranked match waits for MySQL at a card, at a round's start and at the scores", async (t) => {
    const { web, players } = await startLadder(t);
    const room = await queueUp(players);
    await skipToFirstCard(players);
    await playRound(web, room, players);
    // Each call returns once the room has given up its first attempt.
    await playRound(web, room, players, async (moment, action) => {
      await web.cable.reset();
      await action();
      await web.cable.mend();
    });
    await assertStoredOnce(web, room, players);
  });

  test("a ranked match goes on after kill -9 of its node, and nothing is stored twice", async (t) => {
    const { web, nodes, players } = await startLadder(t);
    await players[1].stop();
    [players[1]] = await logins(web, nodes[0], 8);
    // The match starts on the emptier node. Claims to tasks count too, so the queue alone would not decide it.
    for (const host of await logins(web, nodes[0], 9, 10, 11)) await gather(host);
    const room = await queueUp(players);
    assert.equal(await nodes[1].metric("oneseat_rooms"), 1);
    await skipToFirstCard(players);
    await playRound(web, room, players);
    await playRound(web, room, players, (moment, action) => {
      if (moment === "finish") nodes[1].signal("SIGKILL");
      return action();
    });
    await assertStoredOnce(web, room, players);
  });

  test("after kill -9, a room's other members get a new host and play on, and the queue keeps its places", async (t) => {
    const { web, nodes, players } = await startLadder(t);
    const [host, founder] = [players[0], ...(await logins(web, nodes[0], 9))];
    const [guest, waiting, newcomer] = [players[1], ...(await logins(web, nodes[1], 10, 11))];
    await founder.multiplayer.invoke("MatchmakingIssueDuel", { userId: 7, poolId: 2 });
    await waiting.multiplayer.invoke("MatchmakingJoinQueue", 2);
    const id = await gather(host, guest);
    await startMatch(host, guest);

    const killed = performance.now();
    nodes[0].signal("SIGKILL");
    await guest.multiplayer.next("HostChanged", 8);
    t.diagnostic(`a new host after ${Math.round(performance.now() - killed)} ms`);
    await finishMatch(guest);
    const { user_id, present, status, ends_at } = await web.room(id);
    assert.deepEqual([user_id, present, status, ends_at], [8, [8], "idle", null]);
    const later = ["game_started 9000", "host_changed 8", "player_left 7", "game_completed 9000"];
    assert.deepEqual((await web.history(id)).slice(3), later);
    await eventually("the chat", () => String([...web.interop.chats.get(id)]) === "8");

    await newcomer.multiplayer.invoke("MatchmakingJoinQueue", 2);
    await meet([waiting, newcomer]);
    assert.deepEqual(waiting.multiplayer.received("MatchmakingQueueLeft"), []);
  });

  test("a frozen node that wakes with an unstored change does not overwrite what the room has done since", async (t) => {
    const { web, nodes, players } = await startLadder(t);
    const [host, guest, third] = [...players, ...(await logins(web, nodes[1], 9))];
    const id = await gather(host, guest, third);
    await web.cable.reset();
    await host.multiplayer.invoke("TransferHost", 9);
    nodes[0].signal("SIGSTOP");
    await web.cable.mend();
    await guest.multiplayer.next("UserLeft");
    await third.multiplayer.invoke("LeaveRoom");

    nodes[0].signal("SIGCONT");
    await nodes[0].metricReaches("oneseat_rooms", 0);
    await nodes[0].metricReaches("oneseat_unstored_writes", 0);
    const later = ["host_changed 9", "player_left 7", "host_changed 8", "player_left 9"];
    assert.deepEqual((await web.history(id)).slice(4), later);
    const { user_id, present } = await web.room(id);
    assert.deepEqual([user_id, present], [8, [8]]);
  });

  test("a ranked room stays listed while it waits for its first player", async (t) => {
    const { web, players } = await startLadder(t);
    for (const { multiplayer } of players) await multiplayer.invoke("MatchmakingJoinQueue", 2);
    await players[0].multiplayer.next("MatchmakingRoomInvited");
    for (const { multiplayer } of players) await multiplayer.invoke("MatchmakingAcceptInvitation");
    const [room] = await players[0].multiplayer.next("MatchmakingRoomReady");
    assert.equal((await web.room(room)).ends_at, null);
  });

  for (const isKept of [true, false]) {
    const outcome = isKept ? "goes on at the next start" : "is disbanded if the next start has not got it";
    test(`an empty tournament room holds no drain, and ${outcome}`, async (t) => {
      const web = await startOsuWeb(t);
      await web.addUser(1);
      const folder = { ONESEAT_DATA_DIR: scratchDirectory() };
      const first = await web.serve([], folder);
      const tool = await referee(t, web, first);
      const { room_id } = await tool.invoke("MakeRoom", { beatmap_id: 75, name: "Final", max_participants: 32 });
      await web.leased(room_id);
      await tool.stop();
      await first.beginDrain();
      assert.equal(await first.exited(), 0);

      const second = await web.serve([], isKept ? folder : {});
      if (isKept) await (await referee(t, web, second)).invoke("CloseRoom", room_id);
      const history = ["room_created 1", "player_joined 1", "player_left 1", `room_disbanded ${isKept ? 1 : null}`];
      await eventually("the room to end", async () => (await web.history(room_id)).length > 3);
      assert.deepEqual(await web.history(room_id), history);
      assert((await web.room(room_id)).ends_at < Date.now() + 1000);
    });
  }

  test("a chat join that is tried again uses the room's present password", async (t) => {
    const web = await startOsuWeb(t);
    const [host, guest] = await logins(web, await web.serve(), 7, 8);
    web.interop.intercept = ({ method }) => (method === "PUT" ? [503] : undefined);
    const id = await gather(host, guest);
    await host.multiplayer.invoke("ChangeSettings", { name: "Private", matchType: 1, password: "new" });
    web.interop.intercept = undefined;
    await eventually("the guest's chat", () => web.interop.chats.get(id).has(8));
  });
});

// The limit is the whole server's, so this test runs alone.
test("while MySQL can prepare no statement, a new host and the history wait", async (t) => {
  const web = await startOsuWeb(t);
  const server = await web.serve();
  const [host, guest] = await logins(web, server, 7, 8);
  const id = await gather(host, guest);
  await web.sql("SET GLOBAL max_prepared_stmt_count = 0");
  await web.cable.mend();
  await host.multiplayer.invoke("LeaveRoom");
  await server.metricReaches('oneseat_unstored_writes{kind="room"}', 1);
  await web.sql("SET GLOBAL max_prepared_stmt_count = DEFAULT");

  await server.metricReaches('oneseat_unstored_writes{kind="room"}', 0);
  assert.equal((await web.room(id)).user_id, 8);
  assert.deepEqual((await web.history(id)).slice(3), ["host_changed 8", "player_left 7"]);
});
