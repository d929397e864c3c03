// The documented rollout, with clients that react as the game does.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { settled, startNode } from "./helpers/cluster.js";
import { Game } from "./helpers/game.js";
import { startNginx } from "./helpers/nginx.js";
import { finishMatch, startMatch, values } from "./helpers/osu.js";
import { startOsuWeb } from "./helpers/osu-web.js";
import { bundle, replayOf, submit } from "./helpers/plays.js";
import { startRedis } from "./helpers/redis.js";
import { startServer } from "./helpers/server.js";

const { frames, timeOf } = values("messagepack");

const SETUPS = {
  alone: async (t, flags) => [await startServer(t, flags), await startServer(t, flags)],
  async "in a cluster"(t, flags) {
    const redis = await startRedis(t);
    const nodes = [await startNode(t, redis.url, { flags }), await startNode(t, redis.url, { flags })];
    await settled(redis, ...nodes);
    return nodes;
  },
};

/** Each gets its players going, calls `drain`, and plays on. It gives its players. */
const STORIES = {
  async "a player retries a map"({ start, drain, next }) {
    const player = await start(1);
    await player.beginPlay(1);
    await drain();
    await player.spectator.next("ServerShuttingDown");
    await player.endPlay();
    await player.beginPlay(2);
    await next.metricReaches("oneseat_work", 1);
    return [player];
  },

  async "a player retries before ending the last attempt"({ start, drain, next }) {
    const player = await start(1);
    await player.beginPlay(1);
    await drain();
    await player.spectator.next("ServerShuttingDown");
    await player.beginPlay(2);
    await next.metricReaches("oneseat_work", 1);
    return [player];
  },

  async "a host makes a new room"({ start, drain, next }) {
    const host = await start(1);
    await host.createRoom();
    await drain();
    await host.multiplayer.next("ServerShuttingDown");
    await host.leaveRoom();
    await host.createRoom();
    assert.equal(await next.metric("oneseat_rooms"), 1);
    return [host];
  },

  async "a watcher sees a play to its end"({ start, drain }) {
    const [player, watcher, idler] = await Promise.all([1, 2, 3].map(start));
    await player.beginPlay(1);
    await watcher.watch(1);
    await watcher.spectator.next("UserBeganPlaying", 1);
    await drain();
    await idler.moved();

    const { spectator } = watcher;
    await player.spectator.invoke("SendFrameDataV2", 1, frames(100));
    await player.endPlay();
    assert.equal(timeOf((await spectator.next("UserSentFrames", 1))[1]), 100);
    await spectator.next("UserFinishedPlaying", 1);
    return [player, watcher, idler];
  },

  async "a match is played to its end"({ start, drain }) {
    const [idler, ...players] = await Promise.all([1, 2, 3, 4, 5].map(start));
    const room = await players[0].createRoom();
    for (const guest of players.slice(1)) await guest.joinRoom(room);
    await startMatch(...players);
    for (const player of players) await player.beginPlay(player.user);
    await drain();
    await idler.moved();

    for (const player of players) await player.endPlay();
    await finishMatch(...players);
    for (const player of players) assert.deepEqual(Object.values(player.disconnects), [0, 0, 0]);
    for (const player of players) await player.leaveRoom();
    return [idler, ...players];
  },
};

describe("behind nginx, each hub moves to the new server with one disconnect", { concurrency: 5 }, () => {
  for (const [setup, startServers] of Object.entries(SETUPS)) {
    for (const [story, play] of Object.entries(STORIES)) {
      test(`${story}, ${setup}`, async (t) => {
        const [old, next] = await startServers(t, ["--drain-notice", "3s"]);
        const nginx = await startNginx(t, old, next);
        const games = await play({ start: (user) => Game.start(t, nginx, user), drain: () => old.beginDrain(), next });

        assert.equal(await old.exited(), 0);
        for (const game of games) await game.moved();
        await next.metricReaches("oneseat_connections", 3 * games.length);
        for (const game of games) assert.deepEqual(game.disconnects, { multiplayer: 1, metadata: 1, spectator: 1 });
      });
    }
  }
});

test("every replay is stored, however long a player waits before retrying in a drain", async (t) => {
  const web = await startOsuWeb(t);
  const [old, next] = await Promise.all([0, 1].map(() => web.serve([], { SAVE_REPLAYS: "1" })));
  const nginx = await startNginx(t, old, next);
  const waits = [0, 1000, 2000, 3000, 7500];
  const players = [];
  for (const user of waits.map((_, index) => index + 1)) {
    await web.addUser(user);
    players.push(await Game.start(t, nginx, user, { token: await web.issueToken(user), protocol: "json" }));
    await players.at(-1).beginPlay(user);
  }
  await old.beginDrain();
  // A user's drain begins after the node's. One who is idle by then is moved at once.
  for (const { spectator } of players) await spectator.next("ServerShuttingDown");

  const finish = async (player, token) => {
    await player.spectator.invoke("SendFrameDataV2", token, bundle([token]));
    const score = await submit(web, player.user, token);
    await player.endPlay();
    return [score, token];
  };
  const retry = async (player, index) => {
    const first = await finish(player, player.user);
    await sleep(waits[index]);
    // After 5 s without a play the game is moved, and it cannot begin one between two connections.
    if (waits[index] > 5000) await player.moved();
    await player.beginPlay(100 + player.user);
    return [first, await finish(player, 100 + player.user)];
  };
  for (const [score, token] of (await Promise.all(players.map(retry))).flat()) {
    assert.deepEqual((await replayOf(web, score)).times, [token]);
  }
  assert.equal(await old.exited(), 0);
});
