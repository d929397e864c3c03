// A pool of ranked play, and the steps of a match in it.

import assert from "node:assert/strict";

import { ADMIN_TOKEN, settled } from "./cluster.js";
import { UserState, finishMatch, values } from "./osu.js";
import { startOsuWeb } from "./osu-web.js";

export const Stage = { RoundWarmup: 1, CardPlay: 4, FinishCardPlay: 5, GameplayWarmup: 6, Results: 8, Ended: 9 };
export const RANKED_PLAY = 1;
export const QUICK = { MATCHMAKING_ALLOW_SKIP: "1", MATCHMAKING_LOBBY_UPDATE_RATE: "1" };
export const JSON_ON_ONE_HUB = { protocol: "json", hubs: ["multiplayer"] };

/** A pool with 15 beatmaps, two nodes, and users 7 and 8 on one each. */
export async function startLadder(t, env = QUICK) {
  const web = await startOsuWeb(t);
  await web.insert("matchmaking_pools", { id: 1, ruleset_id: 0, name: "Quick", type: "quick_play", active: 1 });
  const season = { id: 2, ruleset_id: 0, name: "Season 1", type: "ranked_play", active: 1 };
  await web.insert("matchmaking_pools", { ...season, rating_search_radius: 1000 });
  await web.insert("osu_beatmapsets", { beatmapset_id: 2, track_id: 1 });
  for (let id = 100; id < 115; id++) await web.addBeatmap(id, { beatmapset_id: 2, hit_length: 90 });
  await web.insert("osu_user_stats", { user_id: 8, rank_score: 100 });
  await web.addUser(3);

  const flags = ["--redis-url", web.redis.url, "--admin-token", ADMIN_TOKEN];
  const first = await web.serve(flags, env);
  // A task counts as a room of its node when a match looks for the emptier one.
  for (const task of ["room scores", "lobbies"]) await first.logged(`running the task ${task}`);
  const nodes = [first, await web.serve(flags, env)];
  await settled(web.redis, ...nodes);
  const players = [await web.login(nodes[0], 7, JSON_ON_ONE_HUB), await web.login(nodes[1], 8, JSON_ON_ONE_HUB)];
  return { web, nodes, players };
}

/** Both accept their invitation and enter the room. Gives its id. */
export async function meet(players) {
  for (const { multiplayer } of players) {
    await multiplayer.next("MatchmakingRoomInvitedWithParams", { type: RANKED_PLAY });
    await multiplayer.invoke("MatchmakingAcceptInvitation");
  }
  let room;
  for (const { multiplayer } of players) {
    room = await multiplayer.invoke("JoinRoomWithPassword", ...(await multiplayer.next("MatchmakingRoomReady")));
  }
  return room.roomId;
}

export async function queueUp(players) {
  for (const { multiplayer } of players) await multiplayer.invoke("MatchmakingJoinQueue", 2);
  return meet(players);
}

export async function reaches({ multiplayer }, stage) {
  const isWanted = ({ target, args }) => target === "MatchRoomStateChanged" && args[0].stage === stage;
  return (await multiplayer.events.take(`stage ${stage}`, isWanted)).args[0];
}

/**
 * From a card to its results, which user 7 wins. `around(moment, action)` can put a fault at the "card", at the round's
 * "start", or at its "finish", by when the scores are stored.
 */
export async function playRound(web, room, players, around = (moment, action) => action()) {
  const skip = () => players[0].multiplayer.invoke("MatchmakingSkipToNextStage");
  const { activeUserId, users } = await reaches(players[0], Stage.CardPlay);
  const active = players.find((it) => it.user === activeUserId).multiplayer;
  await around("card", () => active.invoke("PlayCard", users[activeUserId].hand[0]));
  await reaches(players[0], Stage.FinishCardPlay);

  const item = (await web.room(room)).items.at(-1);
  for (const { multiplayer } of players) {
    const [, revealed] = await multiplayer.next("RankedPlayCardRevealed", users[activeUserId].hand[0]);
    assert.equal(item.beatmap_id, revealed.beatmapId);
    await multiplayer.invoke("ChangeBeatmapAvailability", values("json").hasBeatmap);
    await multiplayer.invoke("ChangeState", UserState.Ready);
  }
  await reaches(players[0], Stage.GameplayWarmup);
  await around("start", skip);
  await players[0].multiplayer.next("LoadRequested");
  for (const { multiplayer } of players) {
    for (const state of [UserState.Loaded, UserState.ReadyForGameplay]) await multiplayer.invoke("ChangeState", state);
  }
  await around("finish", async () => {
    await finishMatch(...players);
    // The scores come late, and calls are answered meanwhile.
    await players[1].multiplayer.invoke("SendMatchRequest", { type: "RankedPlay", frames: [] });
    for (const [user_id, total_score] of [[7, 900_000], [8, 100_000]]) {
      const score_id = await web.insert("scores", { user_id, total_score });
      await web.insert("multiplayer_score_links", { score_id, user_id, playlist_item_id: item.id });
    }
  });
  const state = await reaches(players[0], Stage.Results);
  await skip();
  return state;
}
