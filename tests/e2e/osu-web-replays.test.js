// Replays and processed scores, on a real MySQL, Redis and S3. osu-parsers reads the replays back.

import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";

import { layCable } from "./helpers/cable.js";
import { ADMIN_TOKEN, TOGETHER, settled } from "./helpers/cluster.js";
import { eventually } from "./helpers/inbox.js";
import { PlayState, values } from "./helpers/osu.js";
import { startOsuWeb } from "./helpers/osu-web.js";
import { SPECTATOR, announce, assertNoReplay, bundle, end, hasReplay, listening } from "./helpers/plays.js";
import { play, replayOf, state, submit, times } from "./helpers/plays.js";
import { scratchDirectory } from "./helpers/program.js";
import { startRedis } from "./helpers/redis.js";
import { startS3 } from "./helpers/s3.js";

const SAVING = { SAVE_REPLAYS: "1" };

async function start(t, env = SAVING) {
  const web = await startOsuWeb(t);
  const server = await web.serve(["--max-calls-per-second", "100000"], env);
  return { web, server, player: await web.login(server, 7, SPECTATOR) };
}

/** `cable` is the link between the first node and osu-web's Redis. */
async function startTwoNodes(t) {
  const [web, redis] = await Promise.all([startOsuWeb(t), startRedis(t)]);
  const env = { ...SAVING, ONESEAT_ADMIN_TOKEN: ADMIN_TOKEN };
  const cable = await layCable(t, web.redis);
  const serve = ({ port }) => web.serve(["--redis-url", redis.url], { ...env, REDIS_HOST: `127.0.0.1:${port}` });
  const nodes = await Promise.all([cable, web.redis].map(serve));
  await settled(redis, ...nodes);
  return { web, nodes, cable, player: await web.login(nodes[0], 7, SPECTATOR) };
}

/** Lets the server finish all that it has begun, and exit. */
async function drain(server, ...players) {
  await Promise.all(players.map((it) => it.stop()));
  server.signal("SIGTERM");
  assert.equal(await server.exited(), 0);
}

// This test reads MySQL's one log of queries, so it runs alone.
test("three minutes of play make no query, take under 400 KiB, and are stored whole", async (t) => {
  const { web, server, player } = await start(t);
  const moments = times(0, 180_000).flatMap((time, index) => (index % 4 ? [time] : [time, time + 3]));
  await player.spectator.invoke("BeginPlaySessionV2", 1, state());
  const queries = await web.queriesDuring(async () => {
    for (let sent = 0; sent < moments.length; sent += 16) {
      await player.spectator.invoke("SendFrameDataV2", 1, bundle(moments.slice(sent, sent + 16)));
    }
  });
  assert.deepEqual(queries, []);
  const bytes = await server.metric("oneseat_recording_bytes");
  assert(bytes >= 16 * moments.length && bytes < 400 * 1024, `${bytes} bytes`);

  const score = await submit(web, 7, 1);
  await end(player, 1);
  assert.deepEqual((await replayOf(web, score)).times, moments);
  await server.metricReaches("oneseat_recording_bytes", 0);
});

describe("replays", TOGETHER, () => {
  test("S3 is checked, gets the replay as the game would write it, and holds a drain while away", async (t) => {
    const [web, s3] = await Promise.all([startOsuWeb(t), startS3(t)]);
    const env = { ...SAVING, ...s3.env };
    for (const [change, code, advice] of [
      [{}, 0, /go to the bucket/],
      [{ S3_SECRET: "hunter2" }, 1, /Check S3_SECRET/],
      [{ S3_KEY: "hunter2" }, 1, /S3_KEY/],
      [{ S3_KEY: "the-reading-key" }, 1, /(Let|Check).* S3_KEY/],
      [{ S3_KEY: "" }, 1, /needs S3_KEY/],
      [{ S3_ENDPOINT: "s3.example.com" }, 1, /S3_ENDPOINT must be a URL/],
    ]) {
      const checked = await web.check({ ...env, ...change });
      assert.equal(checked.code, code, checked.output);
      assert.match(checked.output, advice);
      assert.doesNotMatch(checked.output, /hunter2|X-Amz/);
    }

    const server = await web.serve([], env);
    await web.addUser(7, { username: "Zoë" });
    const player = await web.login(server, 7, SPECTATOR);
    const mods = [{ acronym: "HD" }, { acronym: "DT", settings: { speed_change: 1.25 } }];
    await play(player, 1, [-0.5, 16.5], { header: { totalScoreWithoutMods: 123_321, pauses: [1000] } });
    const totals = { totalScore: 765_432, accuracy: 0.96, maxCombo: 20, statistics: { 1: 0, 3: 1, 5: 19 }, mods };
    await player.spectator.invoke("SendFrameDataV2", 1, bundle([33.5], totals));
    await end(player, 1);
    await web.insert("osu_builds", { build_id: 3, version: "2026.1.0-lazer-linux" });
    const score = await submit(web, 7, 1, { build_id: 3 });

    const { info, json, frames, gameVersion, times } = await replayOf(web, score, s3);
    assert.deepEqual([gameVersion, info.rulesetId, info.beatmapHashMD5], [30_000_016, 0, "a5b99395"]);
    assert.deepEqual([info.username, info.totalScore, info.maxCombo, info.perfect], ["Zoë", 765_432, 20, true]);
    assert.deepEqual([info.count300, info.count100, info.countMiss, info.rawMods], [19, 1, 0, 8 + 64]);
    assert(Math.abs(info.date - Date.now()) < 120_000, `${info.date}`);
    assert.deepEqual(times, [0, 16, 34]);
    assert.deepEqual([frames[1].mouseX, frames[1].mouseY, frames[1].buttonState], [16.75, 192, 1]);
    assert.deepEqual(json, {
      online_id: score,
      user_id: 7,
      mods,
      statistics: { great: 19, ok: 1 },
      maximum_statistics: { great: 20 },
      client_version: "2026.1.0-lazer-linux",
      rank: "SH",
      total_score_without_mods: 123_321,
      pauses: [1000],
    });

    await s3.cable.reset();
    const second = await submit(web, 7, 2, { build_id: 0 });
    await play(player, 2);
    await end(player, 2);
    await server.logged("the replay storage cannot be used");
    await player.stop();
    await server.beginDrain();
    assert(!(await hasReplay(web, second)));
    await s3.cable.mend();
    assert.equal(await server.exited(), 0);
    assert.equal((await replayOf(web, second, s3)).json.client_version, "");
    assert.deepEqual(server.lines(/X-Amz|the-test-secret/), []);
  });

  test("only a passing score of the player's own, with a hit, on a ranked beatmap, is stored", async (t) => {
    const { web, server, player } = await start(t);
    await web.addBeatmap(76, { approved: 0 });
    const cases = [
      [7, { passed: 0 }, {}],
      [8, {}, {}],
      [7, {}, { header: { statistics: { 1: 20 } } }],
      [7, {}, { begin: { beatmapId: 76 } }],
      [7, { has_replay: 1 }, {}],
      [7, {}, {}],
    ];
    for (const [token, [owner, columns, how]] of cases.entries()) {
      await submit(web, owner, token + 1, columns);
      await play(player, token + 1, [16], how);
      await end(player, token + 1);
    }
    await drain(server, player);
    assert.deepEqual(readdirSync(join(web.directory, "replays")), ["1006"]);
    assert.deepEqual(await web.sql("SELECT id FROM scores WHERE has_replay ORDER BY id"), [{ id: 1005 }, { id: 1006 }]);
    assert.equal(await web.redis.call("DBSIZE"), 0);
  });

  test("a drain waits until Redis has forgotten a finished play", async (t) => {
    const web = await startOsuWeb(t);
    const cable = await layCable(t, web.redis);
    const server = await web.serve([], { ...SAVING, REDIS_HOST: `127.0.0.1:${cable.port}` });
    const player = await web.login(server, 7, SPECTATOR);
    const isKnown = () => web.redis.call("EXISTS", "oneseat:play:v1:7:1:stretches");
    await play(player, 1, [16], { header: { statistics: {} } });
    await eventually("the play to be in Redis", isKnown);
    await cable.delay(1000);
    await end(player, 1);
    await drain(server, player);
    assert.equal(await isKnown(), 0);
  });

  test("a passing score whose play no server heard of is counted as missing", async (t) => {
    const web = await startOsuWeb(t);
    await web.addBeatmap(76, { approved: 0 });
    const cases = [{}, {}, { passed: 0 }, { has_replay: 1 }, { legacy_score_id: 9 }, { beatmap_id: 76 }];
    for (const [token, columns] of cases.entries()) await submit(web, 7, token + 1, columns);
    await web.sql("UPDATE scores SET ended_at = NOW() - INTERVAL 6 MINUTE WHERE id > 1001");
    await (await web.serve([], SAVING)).metricReaches("oneseat_replays_missing", 1);
  });

  test("an older game's play, and one that a third token pushes out, are stored too", async (t) => {
    const { web, server, player } = await start(t);
    const [older, pushedOut] = [await submit(web, 7, 1), await submit(web, 7, 2)];
    for (const token of [2, 3, 4]) await play(player, token, [token]);
    assert.deepEqual((await replayOf(web, pushedOut)).times, [2]);

    const game = await web.login(server, 7, { hubs: ["spectator"] });
    await game.spectator.invoke("BeginPlaySession", 1, values("messagepack").play());
    const json = await web.login(server, 7, SPECTATOR);
    await json.spectator.invoke("BeginPlaySession", 1, state({ rulesetId: 3 }));
    await json.spectator.invoke("SendFrameData", bundle([16, 32]));
    await json.spectator.invoke("EndPlaySession", state({ state: PlayState.Passed }));
    const { info, times } = await replayOf(web, older);
    assert.deepEqual([info.rulesetId, times], [0, [16, 32]]);
  });

  test("a replay is whole across reconnects to either node, and the first may exit meanwhile", async (t) => {
    const { web, nodes, player } = await startTwoNodes(t);
    const score = await submit(web, 7, 1);
    await play(player, 1, [16]);
    for (const [index, node] of [0, 1, 0, 1].entries()) {
      await player.connect("spectator", nodes[node]);
      // The game's frames may overtake its repeated beginning.
      await player.spectator.send("SendFrameDataV2", 1, bundle([100 * index + 100]));
      await play(player, 1, [100 * index + 150]);
    }
    await drain(nodes[0]);
    await end(player, 1);
    assert.deepEqual((await replayOf(web, score)).times, [16, 100, 150, 200, 250, 300, 350, 400, 450]);
    await eventually("Redis to be empty", async () => (await web.redis.call("DBSIZE")) === 0);
  });

  test("a replay is whole when its player reaches the next node before the first reaches Redis", async (t) => {
    const { web, nodes, cable, player } = await startTwoNodes(t);
    const score = await submit(web, 7, 1);
    await cable.delay(400);
    await play(player, 1, [16]);
    await player.connect("spectator", nodes[1]);
    await play(player, 1, [32]);
    await end(player, 1);
    assert.deepEqual((await replayOf(web, score)).times, [16, 32]);
  });

  test("a replay is whole when its first node is cut off from Redis until the play has moved", async (t) => {
    const { web, nodes, cable, player } = await startTwoNodes(t);
    const score = await submit(web, 7, 1);
    const stored = (kind) => eventually(kind, () => web.redis.call("EXISTS", `oneseat:play:v1:7:1:${kind}`));
    await cable.reset();
    await nodes[0].logged("osu-web's Redis cannot be used");
    await play(player, 1, [16]);
    await player.connect("spectator", nodes[1]);
    await play(player, 1, [60_000]);
    await stored("stretches");
    await cable.mend();
    await stored("track");
    await end(player, 1);
    assert.deepEqual((await replayOf(web, score)).times, [16, 60_000]);
  });

  test("a play whose first frames died with a server gets no replay, but its score is announced", async (t) => {
    const { web, server, player } = await start(t);
    const score = await submit(web, 7, 1);
    await web.insert("score_process_history", { score_id: score });
    await play(player, 1, [16]);
    await eventually("the play to be in Redis", () => web.redis.call("DBSIZE"));
    server.signal("SIGKILL");

    const next = await web.serve([], SAVING);
    await player.connect("spectator", next);
    await play(player, 1, [32]);
    await end(player, 1);
    await next.logged("gets no replay: its frames from before a reconnect are gone");
    await player.spectator.next("UserScoreProcessed", 7, score);
    await assertNoReplay(web, score);
    assert.equal(await next.metric("oneseat_replays_lost_total"), 1);
  });

  test("with Redis and MySQL away, spectating goes on and the replay follows their return", async (t) => {
    const { web, server, player } = await start(t);
    const [score, watcher] = [await submit(web, 7, 1), await web.login(server, 8, SPECTATOR)];
    await watcher.spectator.invoke("StartWatchingUser", 7);
    await web.redis.kill();
    await play(player, 1, [16]);
    await player.connect("spectator");
    await play(player, 1, [32]);
    await web.cable.reset();
    await player.spectator.invoke("SendFrameDataV2", 1, bundle([48]));
    await end(player, 1);
    for (let count = 0; count < 3; count++) await watcher.spectator.next("UserSentFrames", 7);

    await Promise.all([web.cable.mend(), web.redis.start()]);
    assert.deepEqual((await replayOf(web, score)).times, [16, 32, 48]);
    await listening(web);
    await announce(web, score);
    await player.spectator.next("UserScoreProcessed", 7, score);
  });

  test("a finished play's replay outlives its server, which is killed before the score comes", async (t) => {
    const env = { ...SAVING, ONESEAT_DATA_DIR: scratchDirectory() };
    const { web, server, player } = await start(t, env);
    const kept = () => readdirSync(env.ONESEAT_DATA_DIR, { recursive: true }).filter((it) => it.endsWith("-replay"));
    await play(player, 1, [16, 32]);
    await end(player, 1);
    await eventually("the play to be kept", () => kept().length === 1);
    server.signal("SIGKILL");
    const score = await submit(web, 7, 1);

    const next = await web.serve([], env);
    assert.deepEqual((await replayOf(web, score)).times, [16, 32]);
    await drain(next);
    assert.deepEqual(kept(), []);
  });

  test("a play that begins while MySQL is away gets its replay", async (t) => {
    const { web, player } = await start(t);
    const score = await submit(web, 7, 1);
    await web.cable.reset();
    await play(player, 1, [16]);
    await end(player, 1);
    await web.cable.mend();
    const { info } = await replayOf(web, score);
    assert.deepEqual([info.username, info.beatmapHashMD5], ["user7", "a5b99395"]);
  });

  test("a play that moves while Redis is away is stored whole, and one with no beginning not at all", async (t) => {
    const { web, nodes, player } = await startTwoNodes(t);
    const [moved, headless, simple] = [await submit(web, 7, 1), await submit(web, 7, 2), await submit(web, 7, 3)];
    await web.redis.kill();
    await play(player, 1, [16]);
    await player.connect("spectator", nodes[1]);
    await play(player, 1, [32]);
    await end(player, 1);
    await play(player, 2, [60_000]);
    await end(player, 2);
    // This one shows by itself that it is whole, and need not wait.
    await play(player, 3, [16], { header: { statistics: {} } });
    await play(player, 3, [32]);
    await end(player, 3);
    assert.deepEqual((await replayOf(web, simple)).times, [16, 32]);
    await assertNoReplay(web, moved);

    await web.redis.start();
    assert.deepEqual((await replayOf(web, moved)).times, [16, 32]);
    await nodes[1].logged("(score token 2) gets no replay");
    await assertNoReplay(web, headless);
  });

  test("a play that outgrows the memory for recordings gets no replay, and the next one does", async (t) => {
    const { web, server, player } = await start(t, { ...SAVING, REPLAY_MEMORY_MB: "1" });
    const [large, small] = [await submit(web, 7, 1), await submit(web, 7, 2)];
    await play(player, 1);
    const blanks = { ...bundle([]), frames: Array(2500).fill({}) };
    for (let count = 0; count < 27; count++) await player.spectator.invoke("SendFrameDataV2", 1, blanks);
    await end(player, 1);
    await server.logged("gets no replay", "REPLAY_MEMORY_MB");
    await play(player, 2);
    await end(player, 2);
    assert.deepEqual((await replayOf(web, small)).times, [16]);
    await assertNoReplay(web, large);
  });

  test("the check tries the folder, and leaves nothing in it", async (t) => {
    const web = await startOsuWeb(t);
    writeFileSync(join(web.directory, "file"), "");
    assert.match((await web.check(SAVING)).output, /go to the folder replays/);
    const { code, output } = await web.check({ ...SAVING, REPLAYS_PATH: "file/replays" });
    assert.equal(code, 1);
    assert.match(output, /Check REPLAYS_PATH/);
    assert.match((await web.check({ REPLAY_UPLOAD_THREADS: "0" })).output, /must be at least 1/);
    assert.deepEqual(readdirSync(web.directory).sort(), ["file", "oauth-public.key"]);
  });

  test("only the connection that ended a play hears of its score, once, with no replays saved", async (t) => {
    const { web, server, player } = await start(t, {});
    const [first, failed, last] = [await submit(web, 7, 1), await submit(web, 7, 2, { passed: 0 }), 1003];
    await listening(web);
    await play(player, 1);
    await end(player, 1);
    await player.connect("spectator");
    for (const token of [2, 3]) {
      await play(player, token);
      await end(player, token);
    }
    await web.redis.call("PUBLISH", "osu-channel:score:processed", "not JSON");
    for (const score of [first, failed]) await web.insert("score_process_history", { score_id: score });
    for (const score of [first, failed, failed]) await announce(web, score);
    await player.spectator.next("UserScoreProcessed", 7, failed);
    // This one's announcement is lost.
    await submit(web, 7, 3);
    await web.insert("score_process_history", { score_id: last });
    await player.spectator.next("UserScoreProcessed", 7, last);

    assert.deepEqual(player.spectator.received("UserScoreProcessed"), [[7, failed], [7, last]]);
    assert.equal(await server.metric("oneseat_recording_bytes"), 0);
    await assertNoReplay(web, first);
  });
});
