// Ranked matches, plays and logins on two nodes, while MySQL, Redis and osu-web fail at random.
// Afterwards the database must hold exactly what the players were told.
//
// For another or a longer day: BAD_DAY_SEED=7 BAD_DAY_SECONDS=600 node --test tests/e2e/osu-web-bad-day.test.js
// The seed fixes the faults and the scores, but not the timing.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { dice, keepHitting, prepareFaults } from "./helpers/bad-day.js";
import { ADMIN_TOKEN, settled } from "./helpers/cluster.js";
import { Device } from "./helpers/device.js";
import { eventually } from "./helpers/inbox.js";
import { startMysql } from "./helpers/mysql.js";
import { startOsuWeb } from "./helpers/osu-web.js";
import { Status, UserState, finishMatch, values } from "./helpers/osu.js";
import { bundle, end, play, replayOf, submit } from "./helpers/plays.js";
import { startRedis } from "./helpers/redis.js";

const SEED = Number(process.env.BAD_DAY_SEED ?? 1);
const SECONDS = Number(process.env.BAD_DAY_SECONDS ?? 20);
const POOLS = [1, 2, 3];
const Stage = { WaitForJoin: 0, CardPlay: 4, FinishCardPlay: 5, GameplayWarmup: 6, Gameplay: 7, Results: 8, Ended: 9 };

/** A player's patience: a call that fails is made again. Gives its result. */
async function insist(call) {
  let failure;
  const attempt = () => call().then((result) => [result], (error) => sleep(200, void (failure = error)));
  return (await eventually("a call to succeed", attempt).catch(() => Promise.reject(failure)))[0];
}

class Day {
  #users = 100;
  /** Each is a function that compares the database with one thing that players were told. */
  checks = [];

  constructor(t, web, nodes) {
    Object.assign(this, { t, web, nodes });
  }

  async newDevice(node) {
    const user = ++this.#users;
    await this.web.addUser(user);
    return new Device(this.t, node, user, { protocol: "json", token: await this.web.issueToken(user) });
  }

  /** Two new players, on one node each, queue and play a match to its end. */
  async match(pool, { between }) {
    const players = await Promise.all(this.nodes.map((node) => this.newDevice(node)));
    const hubs = await Promise.all(players.map((it) => insist(() => it.connect("multiplayer"))));
    const room = await meet(hubs, pool);
    const told = () => hubs[0].received("MatchRoomStateChanged").at(-1)?.[0] ?? { stage: Stage.WaitForJoin };
    const leaves = (stage) => eventually(`room ${room} to leave stage ${stage}`, () => told().stage !== stage);
    const everyone = (...call) => Promise.all(hubs.map((hub) => insist(() => hub.invoke(...call))));
    const items = [];

    for (let { stage } = told(); stage !== Stage.Ended; await leaves(stage), { stage } = told()) {
      if (stage === Stage.CardPlay) {
        const { activeUserId, users } = told();
        const hub = hubs[players.findIndex((it) => it.user === activeUserId)];
        await insist(() => hub.invoke("PlayCard", users[activeUserId].hand[0]));
      } else if (stage === Stage.FinishCardPlay) {
        await everyone("ChangeBeatmapAvailability", { state: 0 });
        await everyone("ChangeBeatmapAvailability", values("json").hasBeatmap);
      } else if (stage === Stage.Gameplay) {
        for (const state of [UserState.Loaded, UserState.ReadyForGameplay]) await everyone("ChangeState", state);
        await finishMatch(...players);
        const item = hubs[0].received("SettingsChanged").at(-1)[0].playlistItemId;
        const scores = [between(700_000, 1_000_000), between(1, 300_000)];
        if (between(0, 4) === 0) scores.reverse();
        for (const [index, { user: user_id }] of players.entries()) {
          const score_id = await this.web.insert("scores", { user_id, total_score: scores[index] });
          await this.web.insert("multiplayer_score_links", { score_id, user_id, playlist_item_id: item });
        }
        await leaves(stage);
        const damage = players.map((it) => told().users[it.user].damageInfo?.directDamage);
        assert.deepEqual(damage, scores.map((it) => Math.max(...scores) - it), `the round of item ${item}`);
        items.push(item);
      } else if (stage !== Stage.WaitForJoin) {
        if (stage === Stage.GameplayWarmup) await everyone("ChangeState", UserState.Ready);
        await insist(async () => told().stage === stage && hubs[0].invoke("MatchmakingSkipToNextStage"));
      }
    }
    const result = told();
    assert(result.winningUserId, `the match in room ${room} is void`);
    await everyone("LeaveRoom");
    await Promise.all(players.map((it) => it.stop()));
    this.checks.push(() => this.#checkMatch(room, items, result));
  }

  async #checkMatch(room, items, { winningUserId, users }) {
    const rows = async (query, ...params) => (await this.web.sql(query, params)).map(Object.values);
    for (const [id, { rating, ratingAfter }] of Object.entries(users)) {
      const hasWon = Number(id) === winningUserId;
      const history = "SELECT room_id, result, elo_before, elo_after FROM matchmaking_user_elo_history WHERE user_id = ?";
      assert.deepEqual(await rows(history, id), [[room, hasWon ? "win" : "loss", rating, ratingAfter]]);
      const stats = "SELECT rating, plays, first_placements FROM matchmaking_user_stats WHERE user_id = ?";
      assert.deepEqual(await rows(stats, id), [[ratingAfter, 1, Number(hasWon)]]);
    }
    const notes = "SELECT event_type, playlist_item_id FROM matchmaking_room_events WHERE room_id = ? ORDER BY id";
    const opening = ["room_created", "user_join", "user_join"].map((kind) => [kind, null]);
    assert.deepEqual(await rows(notes, room), [...opening, ...items.map((item) => ["user_pick", item])]);
    const games = (await this.web.history(room)).filter((it) => it.startsWith("game_"));
    assert.deepEqual(games, items.flatMap((item) => [`game_started ${item}`, `game_completed ${item}`]));
    const stored = await this.web.room(room);
    assert.deepEqual(stored.items.map((it) => [it.id, it.expired]), items.map((item) => [item, 1]));
    assert.deepEqual([stored.present, stored.ends_at !== null], [[], true], `room ${room}`);
    assert.deepEqual([...this.web.interop.chats.get(room)].filter((user) => user in users), []);
  }

  /** A new player passes a beatmap, and may move to the other node in the middle of it. */
  async solo({ between, shuffled }) {
    const [first, second] = shuffled(this.nodes);
    const player = await this.newDevice(first);
    const token = 1_000_000 * player.user;
    await insist(() => player.connect("spectator"));
    await play(player, token, [16], { header: { statistics: {} } });
    await sleep(between(0, 1000));
    if (between(0, 1)) await insist(() => player.connect("spectator", second));
    await play(player, token, [20_000]);
    await player.spectator.invoke("SendFrameDataV2", token, bundle([40_000]));
    await end(player, token);
    await sleep(between(0, 1000));
    const score = await submit(this.web, player.user, token);
    await player.stop();
    this.checks.push(async () => assert.deepEqual((await replayOf(this.web, score)).times, [16, 20_000, 40_000]));
  }

  /** A new user logs in, and hides. */
  async visit({ between, pick }) {
    const device = await this.newDevice(pick(this.nodes));
    let logins = 0;
    await insist(async () => {
      const metadata = await device.connect("metadata");
      logins++;
      for (const status of [Status.Online, Status.Offline]) await metadata.invoke("UpdateStatus", status);
    });
    await device.stop();
    await sleep(between(0, 500));
    const query = "SELECT user_allow_viewonline AS shown FROM phpbb_users JOIN osu_logins USING (user_id) WHERE user_id = ?";
    const expected = Array(logins).fill({ shown: 0 });
    this.checks.push(async () => assert.deepEqual(await this.web.sql(query, [device.user]), expected));
  }
}

/** Both stay in the queue until they are given a room, and enter it. Gives its id. */
async function meet(hubs, pool) {
  const rooms = hubs.map(async (hub) => {
    await insist(() => hub.invoke("MatchmakingJoinQueue", pool));
    for (;;) {
      const { target, args } = await hub.events.take("the queue's word", (it) => it.target.startsWith("Matchmaking"));
      if (target === "MatchmakingRoomInvited") await insist(() => hub.invoke("MatchmakingAcceptInvitation"));
      if (target === "MatchmakingQueueLeft") await insist(() => hub.invoke("MatchmakingJoinQueue", pool));
      if (target === "MatchmakingRoomReady") return insist(() => hub.invoke("JoinRoomWithPassword", ...args));
    }
  });
  return (await Promise.all(rooms))[0].roomId;
}

test(`after a bad day the database holds what the players were told (seed ${SEED})`, async (t) => {
  const [web, cluster] = await Promise.all([startMysql(t).then((it) => startOsuWeb(t, it)), startRedis(t)]);
  for (const id of POOLS) {
    const pool = { id, ruleset_id: 0, name: `Pool ${id}`, type: "ranked_play", active: 1 };
    await web.insert("matchmaking_pools", { ...pool, rating_search_radius: 1000 });
  }
  await web.insert("osu_beatmapsets", { beatmapset_id: 2, track_id: 1 });
  for (let id = 100; id < 130; id++) await web.addBeatmap(id, { beatmapset_id: 2, hit_length: 90 });
  await web.addUser(3);
  const { env, faults } = await prepareFaults(t, web);
  Object.assign(env, { SAVE_REPLAYS: 1, MATCHMAKING_ALLOW_SKIP: 1, MATCHMAKING_QUEUE_ALLOW_BANS: 0 });
  const flags = ["--redis-url", cluster.url, "--admin-token", ADMIN_TOKEN];
  const nodes = await Promise.all([0, 1].map(() => web.serve(flags, env)));
  await settled(cluster, ...nodes);

  const [day, diary, dusk] = [new Day(t, web, nodes), [], Date.now() + SECONDS * 1000];
  const isOver = () => Date.now() > dusk;
  let streams = 0;
  const ownDice = () => dice(SEED * 100 + ++streams);
  const done = { match: 0, solo: 0, visit: 0 };
  const repeat = async (activity, ...args) => {
    for (const rolls = ownDice(); !isOver(); done[activity]++) await day[activity](...args, rolls);
  };
  t.after(() => t.diagnostic(`${JSON.stringify(done)} through ${diary.length} faults: ${diary.slice(-40).join(", ")}`));
  await Promise.all([
    ...Object.entries(faults).map(([service, own]) => keepHitting(service, own, ownDice(), isOver, diary)),
    ...POOLS.flatMap((pool) => [repeat("match", pool), repeat("solo"), repeat("visit")]),
  ]);

  // A drain ends only when every write is stored.
  for (const node of nodes) node.signal("SIGTERM");
  for (const node of nodes) assert.equal(await node.exited(), 0);
  assert.deepEqual(nodes.flatMap((node) => node.lines(/ERROR.* lost |gets no replay|is not stored/)), []);
  for (const check of day.checks) await check();
});
