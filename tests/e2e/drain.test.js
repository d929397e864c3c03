// What real signals do to the real process.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";

import { PROTOCOLS, login } from "./helpers/device.js";
import { PlayState, finishMatch, gather, startMatch, values } from "./helpers/osu.js";
import { Program, scratchDirectory } from "./helpers/program.js";
import { startServer } from "./helpers/server.js";
import { negotiate, stranger, tryUpgrade } from "./helpers/wire.js";

const SENT_ELSEWHERE = { error: undefined, allowReconnect: true };

async function assertSentElsewhere(device) {
  for (const hub of device.hubs) assert.deepEqual(await hub.closed(), SENT_ELSEWHERE);
}

/** A device whose play holds a drain open. */
async function playing(t, server, user, protocol) {
  const device = await login(t, server, user, { protocol });
  await device.spectator.invoke("BeginPlaySessionV2", 1, values(device.protocol).play());
  return device;
}

for (const signal of ["SIGTERM", "SIGINT"]) {
  test(`an empty server exits 0 on ${signal}`, async (t) => {
    const server = await startServer(t);
    server.signal(signal);
    assert.equal(await server.exited(), 0);
  });
}

test("a drain turns strangers away, and is not ready but healthy", async (t) => {
  const server = await startServer(t);
  await playing(t, server, 13);
  assert.equal((await server.admin("/readyz")).status, 200);

  await server.beginDrain();

  const negotiation = await negotiate(server, stranger());
  assert.equal(negotiation.status, 503);
  assert.match(negotiation.headers.get("retry-after"), /^\d+$/);
  const { status, headers } = await tryUpgrade(t, server);
  assert.equal(status, 503);
  assert.match(headers["retry-after"], /^\d+$/);
  assert.equal((await server.admin("/readyz")).status, 503);
  assert.equal((await server.admin("/healthz")).status, 200);
});

test("the rule goes on during a drain, but new work does not", async (t) => {
  const server = await startServer(t, ["--drain-notice", "1h"]);
  const desktop = await login(t, server, 13);
  await server.beginDrain();

  const laptop = await login(t, server, 13);
  await desktop.everyHubGets("DisconnectRequested");

  const room = values(laptop.protocol).newRoom();
  await assert.rejects(laptop.multiplayer.invoke("CreateRoom", room), /: Server is shutting down\.$/);
  await assertSentElsewhere(laptop);
  await desktop.stop();
  assert.equal(await server.exited(), 0);
});

for (const protocol of PROTOCOLS) {
  test(`a drain lets the idle go and waits for a play and a room, in ${protocol}`, async (t) => {
    const server = await startServer(t, ["--drain-notice", "300ms"]);
    const idler = await login(t, server, 10, { protocol });
    const player = await playing(t, server, 13, protocol);
    const members = [await login(t, server, 1, { protocol }), await login(t, server, 2, { protocol })];
    const room = await gather(...members);
    await startMatch(...members);

    server.signal("SIGTERM");

    await server.logged("waiting for idle users: 1, users with work in progress: 3", `rooms: 1 [${room}]`);
    await idler.everyHubGets("ServerShuttingDown");
    await player.spectator.next("ServerShuttingDown");
    for (const member of members) await member.multiplayer.next("ServerShuttingDown");
    await assertSentElsewhere(idler);

    await player.assertSeated();
    await player.spectator.invoke("EndPlaySessionV2", 1, PlayState.Passed);
    await assertSentElsewhere(player);

    await finishMatch(...members);
    for (const member of members) {
      await member.assertSeated();
      await member.multiplayer.invoke("LeaveRoom");
      await assertSentElsewhere(member);
    }
    assert.equal(await server.exited(), 0);
  });
}

test("a second signal ends a drain at once", async (t) => {
  const server = await startServer(t);
  const player = await playing(t, server, 13);
  await server.beginDrain();

  server.signal("SIGTERM");

  await assertSentElsewhere(player);
  assert.equal(await server.exited(), 0);
  await server.logged("stopping without waiting for", 'users with work in progress: 1 ["13"]');
});

test("a drain ends at its timeout, work or no work", async (t) => {
  const server = await startServer(t, ["--drain-timeout", "500ms"]);
  const player = await playing(t, server, 13);

  server.signal("SIGTERM");

  await assertSentElsewhere(player);
  assert.equal(await server.exited(), 0);
  await server.logged("the drain timed out");
});

test("SIGHUP changes nothing", async (t) => {
  const server = await startServer(t);
  const player = await playing(t, server, 13);

  server.signal("SIGHUP");

  await server.logged("ignored SIGHUP");
  await player.assertSeated();
  assert.equal((await server.admin("/readyz")).status, 200);
});

/** A server whose standard error is a pipe that nobody reads, after it has logged over a megabyte. */
async function withFullLog(t) {
  const pipe = join(scratchDirectory(), "log");
  execFileSync("mkfifo", [pipe]);
  const server = await startServer(t, ["--admin-token", "t"], { wrapper: ["sh", "-c", 'exec "$@" 2<>"$0"', pipe] });
  const headers = { Authorization: "Bearer t" };
  // Each bracket is logged as six characters.
  const kick = () => server.admin(`/users/${"%5B".repeat(256)}/kick`, { method: "POST", headers });
  while ((await server.metric("oneseat_log_lines_dropped_total")) === 0) {
    await Promise.all(Array.from({ length: 50 }, kick));
  }
  return { server, pipe };
}

test("serving, health checks and signals go on while nobody reads the log", async (t) => {
  const { server } = await withFullLog(t);

  const device = await login(t, server, 13);
  await device.assertSeated();
  assert.equal((await server.admin("/healthz")).status, 200);
  await device.stop();

  server.signal("SIGTERM");
  assert.equal(await server.exited(), 0);
});

test("the log says how many lines were dropped, once it is read again", async (t) => {
  const { server, pipe } = await withFullLog(t);
  const dropped = await server.metric("oneseat_log_lines_dropped_total");

  await new Program(t, ["cat", pipe]).logged(`WARN ${dropped} log lines were dropped`);
});
