// Ranked play on two nodes, with MySQL.

import assert from "node:assert/strict";
import { test } from "node:test";

import { operate } from "./helpers/cluster.js";
import { eventually } from "./helpers/inbox.js";
import { JSON_ON_ONE_HUB, QUICK, RANKED_PLAY, Stage } from "./helpers/ranked.js";
import { meet, playRound, queueUp, reaches, startLadder } from "./helpers/ranked.js";

test("two players on two nodes queue, and play a ranked match to its end", async (t) => {
  const { web, nodes, players } = await startLadder(t);
  const [first, second] = players.map((it) => it.multiplayer);
  assert.deepEqual((await first.invoke("GetMatchmakingPoolsOfType", RANKED_PLAY)).map((it) => it.id), [2]);
  assert.deepEqual(await first.invoke("GetMatchmakingPools"), []);
  await assert.rejects(first.invoke("MatchmakingJoinQueue", 1), /Quick play is not available/);
  await assert.rejects(first.invoke("MatchmakingJoinQueue", 3), /Pool not found: 3/);
  const { multiplayer: onlooker } = await web.login(nodes[1], 9, { hubs: ["multiplayer"] });
  await onlooker.invoke("MatchmakingJoinLobbyWithParams", [2]);

  const room = await queueUp(players);
  const stored = await web.room(room);
  assert.match(stored.name, /^osu! \(Season 1\): user[78] vs user[78]$/);
  assert.deepEqual([stored.type, stored.user_id, stored.present, stored.ends_at], ["ranked_play", 3, [7, 8], null]);
  await assert.rejects(first.invoke("MatchmakingJoinQueue", 2), /while in a room/);

  await reaches(players[0], Stage.RoundWarmup);
  const cards = () => [first, second].flatMap((hub) => hub.received("RankedPlayCardRevealed"));
  await eventually("both hands", () => cards().length >= 10);
  assert.equal(new Set(cards().map(([, item]) => item.beatmapId)).size, 10);
  assert.doesNotMatch(JSON.stringify(await operate(nodes[0], "GET", "/status")), /beatmap/i);
  for (let stage = 0; stage < 3; stage++) await first.invoke("MatchmakingSkipToNextStage");

  assert.equal((await playRound(web, room, players)).users[8].life, 150_000);
  await playRound(web, room, players);
  const { winningUserId, users } = await reaches(players[1], Stage.Ended);
  assert.deepEqual([winningUserId, users[7].rating, users[8].rating], [7, 976, 991]);

  for (const hub of [first, second]) await hub.invoke("LeaveRoom");
  for (const node of nodes) await node.metricReaches("oneseat_work", 0);
  await eventually("the room's last write", async () => (await web.room(room)).ends_at);
  const history = await web.sql("SELECT user_id, result, elo_after FROM matchmaking_user_elo_history ORDER BY user_id");
  assert.deepEqual(history.map(Object.values), [[7, "win", users[7].ratingAfter], [8, "loss", users[8].ratingAfter]]);
  const stats = await web.sql("SELECT rating, plays, first_placements FROM matchmaking_user_stats ORDER BY user_id");
  assert.deepEqual(stats.map(Object.values), [[users[7].ratingAfter, 1, 1], [users[8].ratingAfter, 1, 0]]);
  assert.equal((await web.sql("SELECT 1 FROM matchmaking_pool_beatmaps")).length, 2);
  const notes = await web.sql("SELECT event_type FROM matchmaking_room_events ORDER BY id");
  const kinds = notes.map((it) => it.event_type);
  assert.deepEqual(kinds, ["room_created", "user_join", "user_join", "user_pick", "user_pick"]);
  const ended = await web.room(room);
  assert.deepEqual([ended.items.map((it) => it.expired), ended.present, ended.ends_at !== null], [[1, 1], [], true]);

  const recent = () => onlooker.received("MatchmakingLobbyStatusChanged").flatMap(([status]) => status[3]);
  await eventually("the lobby to show the match", () => recent().length > 0);
  assert.deepEqual(recent().map(([tag, state]) => [tag, state[6]]), [[2, 7]]);
});

test("a displaced player forfeits once, and is banned on every node", async (t) => {
  const { web, nodes, players } = await startLadder(t);
  await queueUp(players);
  await reaches(players[0], Stage.RoundWarmup);

  const laptop = await web.login(nodes[0], 8, JSON_ON_ONE_HUB);
  assert.equal((await reaches(players[0], Stage.Ended)).winningUserId, 7);
  await players[0].multiplayer.invoke("LeaveRoom");
  for (const node of nodes) await node.metricReaches("oneseat_work", 0);

  const history = () => web.sql("SELECT 1 FROM matchmaking_user_elo_history");
  await eventually("the ratings", async () => (await history()).length > 0);
  await assert.rejects(laptop.multiplayer.invoke("MatchmakingJoinQueue", 2), /You can queue again in \d+ seconds/);
  assert.equal((await history()).length, 2);
});

test("a duel crosses nodes, and changes no rating", async (t) => {
  const { web, nodes, players } = await startLadder(t);
  await players[0].multiplayer.invoke("MatchmakingIssueDuel", { userId: 8, poolId: 2 });
  const [{ id, userId, pool }] = await players[1].multiplayer.next("MatchmakingDuelIssued");
  assert.deepEqual([userId, pool.name], [7, "Season 1"]);
  await players[1].multiplayer.invoke("MatchmakingAcceptDuel", { id });
  await meet(players);

  for (const { multiplayer } of players) await multiplayer.invoke("LeaveRoom");
  await nodes[1].metricReaches("oneseat_rooms", 0);
  assert.deepEqual(await web.sql("SELECT 1 FROM matchmaking_user_elo_history"), []);
  await players[0].multiplayer.invoke("MatchmakingJoinQueue", 2);
});

test("under random calls, drops and displacements, nobody is in two rooms or queues", async (t) => {
  const { web, nodes, players } = await startLadder(t, { ...QUICK, MATCHMAKING_QUEUE_ALLOW_BANS: "0" });
  players.push(await web.login(nodes[0], 9, JSON_ON_ONE_HUB));
  let seed = 1;
  const pick = (list) => list[(seed = (seed * 48_271) % 2_147_483_647) % list.length];
  const latest = (hub, event) => hub.received(event).at(-1) ?? [];
  const queue = (hub) => hub.invoke("MatchmakingJoinQueue", 2);
  const challenge = (hub) => hub.invoke("MatchmakingIssueDuel", { userId: pick(players).user, poolId: 2 });
  const answer = (hub) => hub.invoke("MatchmakingAcceptDuel", { id: latest(hub, "MatchmakingDuelIssued")[0]?.id });
  const accept = (hub) => hub.invoke("MatchmakingAcceptInvitation");
  const enter = (hub) => hub.invoke("JoinRoomWithPassword", ...latest(hub, "MatchmakingRoomReady"));
  const leave = (hub) => hub.invoke(pick(["LeaveRoom", "LeaveRoom", "MatchmakingLeaveQueue"]));
  const moves = [queue, queue, challenge, answer, accept, accept, accept, accept, enter, enter, enter, leave];

  // Random moves are too quick for the queue's passes, so each round begins with an invitation.
  const invitePair = async () => {
    const hubs = players.map((it) => it.multiplayer);
    for (const hub of hubs) await Promise.allSettled([hub.invoke("LeaveRoom"), hub.invoke("MatchmakingLeaveQueue")]);
    const invitations = () => hubs[0].received("MatchmakingRoomInvitedWithParams").length;
    const before = invitations();
    for (const hub of hubs.slice(0, 2)) await queue(hub);
    await eventually("an invitation", () => invitations() > before);
  };

  const seen = new Set();
  // A room takes time to open, so how many steps pass before someone enters one depends on the machine.
  for (let step = 1; step <= 400 || seen.size < 2; step++) {
    assert(step <= 2000, "nobody got from the queue into a room");
    if (step % 50 === 25) await invitePair();
    const index = pick([0, 1, 2]);
    const { user, multiplayer } = players[index];
    if (step % 100 === 0) await players[index].stop();
    if (step % 50 === 0) players[index] = await web.login(pick(nodes), user, JSON_ON_ONE_HUB);
    // Most moves are refused, since they come at the wrong time.
    else await pick(moves)(multiplayer).catch(() => {});

    const { connections } = await operate(nodes[0], "GET", `/users/${user}`);
    const places = connections.filter((it) => !it.retired).flatMap((it) => it.rooms);
    assert(places.length <= 1, `step ${step}: user ${user} is in ${places}`);
    for (const place of places) seen.add(place);
  }
  t.diagnostic(`${seen.size} rooms and queues`);
});
