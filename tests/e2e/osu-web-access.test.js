// Who may enter under --osu-web, what a login writes and costs, and the reads behind the hubs.

import assert from "node:assert/strict";
import { test } from "node:test";

import { HARMLESS_CALLS, HUBS, HubClient, login } from "./helpers/device.js";
import { eventually } from "./helpers/inbox.js";
import { startOsuWeb } from "./helpers/osu-web.js";
import { Status, gather, values } from "./helpers/osu.js";
import { tokenFor } from "./helpers/tokens.js";

const json = { protocol: "json" };

test("a token needs a live row of its own user, and one that is refused displaces nobody", async (t) => {
  const web = await startOsuWeb(t);
  const server = await web.serve();
  const desktop = await web.login(server, 7);
  const negotiate = async (hub, token) => {
    const headers = { Authorization: `Bearer ${token}` };
    return (await fetch(`${server.url}/${hub}/negotiate`, { method: "POST", headers })).status;
  };

  const dead = [
    tokenFor(7),
    tokenFor(7, { jti: undefined }),
    tokenFor(7, { jti: "' OR ''='" }),
    await web.issueToken(7, { revoked: 1 }),
    await web.issueToken(7, { user_id: 8 }),
    await web.issueToken(7, { expires_at: new Date(Date.now() - 60_000) }),
  ];
  for (const token of dead) {
    for (const hub of HUBS) assert.equal(await negotiate(hub, token), 401);
    await assert.rejects(login(t, server, 7, { token, hubs: ["metadata"], skipNegotiation: true }));
  }
  assert.equal(await negotiate("metadata", tokenFor(7, { aud: "6" })), 401);
  assert.equal(await negotiate("metadata", tokenFor(7, { scopes: ["public"] })), 403);

  await web.sql("UPDATE oauth_access_tokens SET revoked = 1");
  assert.equal(await negotiate("metadata", desktop.token), 401);
  await desktop.assertSeated();
  assert.deepEqual(server.lines(web.password), []);
});

test("a login with 500 friends makes at most 8 queries and is recorded, and frames make none", async (t) => {
  const web = await startOsuWeb(t);
  const server = await web.serve([], { CLIENT_CHECK_VERSION: "1", CLIENT_CHECK_VERSION_EXEMPT_GROUPS: "11" });
  await web.insert("phpbb_user_group", { user_id: 7, group_id: 11 });
  const friends = Array.from({ length: 500 }, (_, index) => 100 + index);
  await Promise.all(friends.map((id) => web.addUser(id)));
  await web.sql("INSERT INTO phpbb_zebra (user_id, zebra_id, friend) VALUES ?", [friends.map((id) => [7, id, 1])]);
  const logins = () => web.sql("SELECT user_id, ip, ABS(TIMESTAMPDIFF(MINUTE, date, NOW())) AS age FROM osu_logins");
  const shown = async () => (await web.sql("SELECT * FROM phpbb_users WHERE user_id = 7"))[0].user_allow_viewonline;
  // A change of status waits for its write for only a second.
  const stored = () => server.metricReaches("oneseat_unstored_writes", 0);

  let device;
  const ofLogin = await web.queriesDuring(async () => {
    device = await web.login(server, 7);
    await device.metadata.invoke("UpdateStatus", Status.Offline);
    await device.assertSeated();
    await eventually("the login's row", async () => (await logins()).length > 0);
    await stored();
  });
  assert(ofLogin.length >= 4 && ofLogin.length <= 8, ofLogin.join("\n"));
  assert.deepEqual(await logins(), [{ user_id: 7, ip: "127.0.0.1", age: 0 }]);
  assert.equal(await shown(), 0);
  await device.metadata.invoke("UpdateStatus", Status.DoNotDisturb);
  await device.metadata.invoke("UpdateStatus", null);
  await stored();
  assert.equal(await shown(), 1);

  const { play, frames } = values(device.protocol);
  await device.spectator.invoke("BeginPlaySession", null, play());
  const ofFrames = await web.queriesDuring(async () => {
    for (let time = 0; time < 20; time++) await device.spectator.invoke("SendFrameData", frames(time));
  });
  assert.deepEqual(ofFrames, []);
});

test("with the version check on, every call needs an allowed build or an exempt user", async (t) => {
  const web = await startOsuWeb(t);
  const server = await web.serve([], { CLIENT_CHECK_VERSION: "True", CLIENT_CHECK_VERSION_EXEMPT_GROUPS: "7, 11,4" });
  const [allowed, retired, unknown] = ["ab", "cd", "ef"].map((byte) => byte.repeat(16));
  const addBuild = (hash, allow_bancho) => web.insert("osu_builds", { hash: Buffer.from(hash, "hex"), allow_bancho });
  await Promise.all([addBuild(allowed, 1), addBuild(retired, 0)]);
  await web.insert("phpbb_user_group", { user_id: 5, group_id: 11 });
  await web.insert("phpbb_user_group", { user_id: 2, group_id: 1 });

  const caller = async (user, hub, hash) => {
    const headers = hash ? { "X-Osu-Version-Hash": hash } : {};
    const client = new HubClient(t, `${server.url}/${hub}`, { ...json, token: await web.issueToken(user), headers });
    await client.connection.start();
    return () => client.invoke(...HARMLESS_CALLS[hub]);
  };
  const outdated = /InvalidStateException: Realtime online functionality is not supported on this version/;
  for (const hub of HUBS) {
    await (await caller(1, hub, `prefix${allowed.toUpperCase()}${"0".repeat(50)}`))();
    await assert.rejects(await caller(2, hub, retired), outdated);
    await assert.rejects(await caller(3, hub), outdated);
    await (await caller(5, hub, retired))();
  }
  const early = await caller(4, "metadata", unknown);
  await assert.rejects(early, outdated);
  await addBuild(unknown, 1);
  await early();
});

test("with the version check on, a connection's first play may begin while MySQL is away", async (t) => {
  const web = await startOsuWeb(t);
  const server = await web.serve([], { CLIENT_CHECK_VERSION: "1" });
  const hash = "ab".repeat(16);
  await web.insert("osu_builds", { hash: Buffer.from(hash, "hex"), allow_bancho: 1 });
  const player = await web.login(server, 7, { hubs: ["spectator"], headers: { "X-Osu-Version-Hash": hash } });
  const { play, frames } = values(player.protocol);
  await web.cable.reset();
  await player.spectator.invoke("BeginPlaySession", null, play());
  await player.spectator.invoke("SendFrameData", frames(0));
});

test("restrictions, friends, blocks and beatmaps come from the tables", async (t) => {
  const web = await startOsuWeb(t);
  const server = await web.serve();
  await web.addUser(2, { user_warnings: 1 });
  await web.addUser(3, { user_allow_pm: 0 });
  await web.addUser(4);
  await web.addBeatmap(76, { deleted_at: new Date() });
  await web.addBeatmap(77, { playmode: 1 });
  await web.sql("INSERT INTO phpbb_zebra (user_id, zebra_id, friend, foe) VALUES (1,2,1,0), (1,3,1,0), (4,1,0,1)");
  const [host, restricted, reserved] = await Promise.all([1, 2, 3].map((id) => web.login(server, id, json)));

  await restricted.metadata.invoke("UpdateStatus", Status.Online);
  await reserved.metadata.invoke("UpdateStatus", Status.Online);
  assert.equal((await host.metadata.next("FriendPresenceUpdated"))[0], 3);

  const room = await gather(host);
  const call = (...args) => host.multiplayer.invoke(...args);
  await assert.rejects(restricted.multiplayer.invoke("JoinRoom", room), /when restricted/);
  await assert.rejects(call("InvitePlayer", 2), /restricted user/);
  await assert.rejects(call("InvitePlayer", 3), /disabled non-friend/);
  await assert.rejects(call("InvitePlayer", 4), /being blocked/);
  await web.sql("INSERT INTO phpbb_zebra (user_id, zebra_id, friend) VALUES (3, 1, 1)");
  await call("InvitePlayer", 3);
  await reserved.multiplayer.next("Invited", 1, room);

  const add = (beatmapId, beatmapChecksum = "a5b99395") => call("AddPlaylistItem", { beatmapId, beatmapChecksum });
  await assert.rejects(add(76), /does not exist online/);
  await assert.rejects(add(75, "older"), /has been modified/);
  await assert.rejects(add(77), /invalid beatmap and ruleset/);
});
