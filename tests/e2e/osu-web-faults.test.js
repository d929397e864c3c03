// --osu-web while MySQL, osu-web or a server is slow, away or restarted.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { test } from "node:test";

import { eventually } from "./helpers/inbox.js";
import { startOsuWeb } from "./helpers/osu-web.js";
import { UserState, finishMatch, gather, startMatch, values } from "./helpers/osu.js";

const json = { protocol: "json" };
const ITEM = { beatmapId: 75, beatmapChecksum: "a5b99395" };
const GENERIC = /on the server\.$/;

const logins = (web, server, ...users) => Promise.all(users.map((user) => web.login(server, user, json)));
const succeeds = (call) => eventually("the call to succeed", () => call().then(() => true, () => false));

test("a match ends while MySQL is down, and everything is written in order once it is back", async (t) => {
  const web = await startOsuWeb(t);
  const server = await web.serve();
  const [host, guest, watcher] = await logins(web, server, 7, 8, 9);
  const { play, frames } = values("json");
  const id = await gather(host, guest);
  await startMatch(host, guest);
  await watcher.spectator.invoke("StartWatchingUser", 7);
  await host.spectator.invoke("BeginPlaySession", null, play());
  const token = await web.issueToken(10);

  await web.mysql.kill();
  try {
    await host.spectator.invoke("SendFrameData", frames(1));
    await watcher.spectator.next("UserSentFrames", 7);
    await finishMatch(host, guest);
    await host.multiplayer.invoke("LeaveRoom");
    await guest.multiplayer.next("HostChanged", 8);
    await assert.rejects(guest.multiplayer.invoke("AddPlaylistItem", ITEM), GENERIC);
    await assert.rejects(watcher.multiplayer.invoke("CreateRoom", values("json").newRoom()), GENERIC);
    const headers = { Authorization: `Bearer ${token}` };
    assert.equal((await fetch(`${server.url}/metadata/negotiate`, { method: "POST", headers })).status, 503);
    assert.deepEqual(guest.multiplayer.received("PlaylistItemAdded"), []);
  } finally {
    await web.mysql.start();
  }

  const [repeat] = await guest.multiplayer.next("PlaylistItemAdded");
  assert.equal((await guest.multiplayer.next("SettingsChanged"))[0].playlistItemId, repeat.id);
  await eventually("the last write", async () => (await web.history(id)).includes("player_left 7"));
  const { items, user_id, present, status } = await web.room(id);
  assert.deepEqual(items.map((it) => [it.id, it.expired]), [[9000, 1], [repeat.id, 0]]);
  assert.deepEqual([user_id, present, status], [8, [8], "idle"]);
  const later = (await web.history(id)).slice(3);
  assert.deepEqual(later, ["game_started 9000", "game_completed 9000", "host_changed 8", "player_left 7"]);
  assert.deepEqual(server.lines(web.password), []);
});

test("calls fail while MySQL is silent, and work again once it answers", async (t) => {
  const web = await startOsuWeb(t);
  const server = await web.serve();
  const [host, guest] = await logins(web, server, 7, 8);
  const id = await gather(host);
  await web.cable.blackhole();
  const calls = [guest.multiplayer.invoke("JoinRoom", id), host.multiplayer.invoke("AddPlaylistItem", ITEM)];
  await Promise.all(calls.map((call) => assert.rejects(call, GENERIC)));
  await web.cable.mend();
  await succeeds(() => guest.multiplayer.invoke("JoinRoom", id));
});

/** A proxy to MySQL that can pass on a COMMIT, and hang up instead of passing on the answer. */
async function lossyLink(t, mysql) {
  const link = { commitsToLose: 0 };
  const proxy = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ port: mysql.port, host: "127.0.0.1", noDelay: true });
    let losing = false;
    client.on("data", (data) => {
      if (link.commitsToLose > 0 && data.toString("latin1").endsWith("COMMIT")) {
        link.commitsToLose--;
        losing = true;
      }
      upstream.write(data);
    });
    upstream.on("data", (data) => (losing ? client.destroy() : client.write(data)));
    client.on("error", () => {}).on("close", () => upstream.destroy());
    upstream.on("error", () => {}).on("close", () => client.destroy());
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  t.after(() => proxy.close());
  link.port = proxy.address().port;
  return link;
}

test("a commit whose answer is lost is not written twice, and is undone if its call failed", async (t) => {
  const web = await startOsuWeb(t);
  const link = await lossyLink(t, web.mysql);
  const server = await web.serve([], { DB_CONNECTION_STRING: `Port=${link.port};SslMode=None` });
  const [host, guest] = await logins(web, server, 7, 8);
  const call = (...args) => host.multiplayer.invoke(...args);
  const id = await gather(host);
  let renames = 0;
  const caughtUp = () => succeeds(() => call("ChangeSettings", { name: `Take ${++renames}`, matchType: 1 }));
  const itemIds = async () => (await web.room(id)).items.map((it) => it.id);

  link.commitsToLose = 2;
  await guest.multiplayer.invoke("JoinRoom", id);
  await caughtUp();
  assert.equal(link.commitsToLose, 0);

  link.commitsToLose = 1;
  await assert.rejects(call("AddPlaylistItem", ITEM), GENERIC);
  await caughtUp();
  assert.deepEqual(await itemIds(), [9000]);

  await call("AddPlaylistItem", ITEM);
  const [[added], ...others] = host.multiplayer.received("PlaylistItemAdded");
  assert.deepEqual(others, []);
  link.commitsToLose = 1;
  await assert.rejects(call("RemovePlaylistItem", added.id), GENERIC);
  await caughtUp();
  assert.deepEqual(await itemIds(), [9000, added.id]);

  await call("ChangeBeatmapAvailability", values("json").hasBeatmap);
  await call("ChangeState", UserState.Ready);
  link.commitsToLose = 1;
  await assert.rejects(call("StartMatch"), GENERIC);
  await caughtUp();
  assert.equal((await web.room(id)).status, "idle");

  await guest.multiplayer.invoke("LeaveRoom");
  link.commitsToLose = 1;
  await call("LeaveRoom");
  server.signal("SIGTERM");
  await Promise.all([host.stop(), guest.stop()]);
  assert.equal(await server.exited(), 0);
  const history = ["room_created 7", "player_joined 7", "player_joined 8", "player_left 8", "room_disbanded 7"];
  assert.deepEqual(await web.history(id), history);
});

test("a room whose write hangs holds up a drain, but neither a displacement nor another room", async (t) => {
  const web = await startOsuWeb(t);
  const server = await web.serve(["--cleanup-timeout", "1m"]);
  const [host, guest, neighbour] = await logins(web, server, 7, 8, 9);
  const id = await gather(host, guest);
  await gather(neighbour);
  const blocker = web.mysql.connect(web.name);
  t.after(() => blocker.end());
  const lock = await blocker.getConnection();
  await lock.query("BEGIN; SELECT id FROM multiplayer_rooms WHERE id = ? FOR UPDATE", [id]);

  let hanging = true;
  const adding = host.multiplayer.invoke("AddPlaylistItem", ITEM).finally(() => (hanging = false));
  const refused = assert.rejects(adding, GENERIC);
  const waits = "SELECT 1 FROM information_schema.processlist WHERE user = ? AND info LIKE '%FOR UPDATE'";
  await eventually("the write to wait", async () => (await web.sql(waits, [web.name])).length > 0);
  const [laptop] = await Promise.all([
    web.login(server, 8, { hubs: ["multiplayer"] }),
    neighbour.multiplayer.invoke("AddPlaylistItem", ITEM),
  ]);
  assert(hanging);
  await refused;
  await host.multiplayer.next("UserLeft");

  await server.beginDrain();
  await Promise.all([host, guest, neighbour, laptop].map((device) => device.stop()));
  await server.metricReaches("oneseat_connections", 0);
  assert.equal((await web.room(id)).ends_at, null);
  await lock.query("COMMIT");
  assert.equal(await server.exited(), 0);
  assert.deepEqual((await web.history(id)).slice(3), ["player_left 8", "room_disbanded 7"]);
  assert.equal((await web.room(id)).items.length, 1);
});

test("while osu-web is away rooms go on, and its chat catches up in order", async (t) => {
  const web = await startOsuWeb(t);
  const server = await web.serve();
  const [host, guest, other] = await logins(web, server, 7, 8, 9);
  const id = await gather(host);
  await web.interop.requests.take("the host's chat", (it) => it.method === "PUT");

  web.interop.intercept = () => [503];
  for (const method of ["JoinRoom", "LeaveRoom", "JoinRoom"]) {
    await guest.multiplayer.invoke(method, ...(method === "JoinRoom" ? [id] : []));
  }
  await assert.rejects(other.multiplayer.invoke("CreateRoom", values("json").newRoom()), GENERIC);
  assert(web.interop.requests.all.filter((it) => it.body?.user_id === 9).length > 1);

  const served = [];
  web.interop.intercept = ({ method }) => void served.push(method);
  await eventually("three requests", () => served.length === 3);
  assert.deepEqual(served, ["PUT", "DELETE", "PUT"]);
});

test("the rooms of a crashed server and of a frozen one are ended within 30 s, and no others", async (t) => {
  const web = await startOsuWeb(t);
  const [crashing, freezing] = await Promise.all([web.serve(), web.serve()]);
  const [host, guest] = await logins(web, crashing, 7, 8);
  const [sleeper] = await logins(web, freezing, 9);
  const [lost, frozen] = [await gather(host, guest), await gather(sleeper)];
  const foreign = await web.insert("multiplayer_rooms", { user_id: 1, name: "Another server's", type: "head_to_head" });
  for (const id of [lost, frozen]) await web.leased(id);

  crashing.signal("SIGKILL");
  freezing.signal("SIGSTOP");
  const died = Date.now();
  const link = await lossyLink(t, web.mysql);
  const restarted = await web.serve([], { DB_CONNECTION_STRING: `Port=${link.port};SslMode=None` });
  const [survivor, returning] = await logins(web, restarted, 10, 7);
  const live = await gather(survivor);
  // The end of one room is stored, but its server does not hear that.
  link.commitsToLose = 1;
  // Leases that Redis loses are stored again.
  const leases = `oneseat:osu-web:${web.name}:rooms`;
  await web.redis.call("ZREM", leases, `${live}:${(await web.room(live)).starts_at / 1000}`);

  for (const id of [lost, frozen]) await eventually("the room to end", async () => (await web.room(id)).ends_at);
  freezing.signal("SIGCONT");
  const room = await web.room(lost);
  assert(room.ends_at - died < 30_000);
  assert.deepEqual([room.present, room.participant_count, room.items[0].expired], [[], 2, 1]);
  assert.deepEqual((await web.history(lost)).slice(3), ["room_disbanded 7"]);
  await eventually("empty chats", () => [lost, frozen].every((id) => web.interop.chats.get(id).size === 0));
  for (const id of [foreign, live]) assert.equal((await web.room(id)).ends_at, null);
  assert.match(String(await web.redis.call("ZRANGE", leases, 0, -1)), RegExp(`${live}:`));
  await gather(returning);

  // The server that wakes must not write to a room that is no longer its own.
  await assert.rejects(sleeper.multiplayer.invoke("AddPlaylistItem", ITEM), /not yet joined/);
  await sleeper.multiplayer.next("UserKicked");
  assert.deepEqual(await web.history(frozen), ["room_created 9", "player_joined 9", "room_disbanded 9"]);
});
