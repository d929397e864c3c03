// One party tries to take what all need: places for sockets, or memory.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createConnection } from "node:net";
import { test } from "node:test";

import { login } from "./helpers/device.js";
import { within } from "./helpers/inbox.js";
import { startServer } from "./helpers/server.js";
import { call, connect, handshake, negotiate, stranger, tryUpgrade } from "./helpers/wire.js";

/** Keeps `count` sockets open that send `bytes` and no more, and replaces each that is closed. */
async function hoard(t, server, count, bytes = "") {
  const sockets = new Set();
  const open = () => {
    const socket = createConnection(new URL(server.url).port, "127.0.0.1");
    sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket) && open()));
    socket.resume().write(bytes);
    return socket;
  };
  t.after(() => [...sockets].forEach((socket) => sockets.delete(socket) && socket.destroy()));
  await within("the sockets", Promise.all(Array.from({ length: count }, () => once(open(), "connect"))));
}

/** The most memory that the server has ever had resident, in MiB. */
const peak = (server) => /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${server.pid}/status`, "utf8"))[1] / 1024;

test("players get in past idle sockets from their own address", async (t) => {
  const server = await startServer(t, ["--max-pending-sockets", "100"]);
  await hoard(t, server, 300);

  const players = await Promise.all([1, 2, 3].map((user) => login(t, server, user)));

  for (const player of players) await player.assertSeated();
  await server.logged("closed to make room");
});

test("one user cannot fill the server with unfinished handshakes", async (t) => {
  const server = await startServer(t, ["--max-connections", "20", "--max-pending-sockets", "8"]);
  const [headers, statuses] = [stranger(), []];

  for (let count = 0; count < 20; count++) statuses.push((await tryUpgrade(t, server, { headers })).status);

  assert.deepEqual(statuses, [...Array(16).fill(101), ...Array(4).fill(429)]);
  await (await login(t, server, 13)).assertSeated();
});

test("large requests that never end share a bounded memory", async (t) => {
  const server = await startServer(t);
  const before = peak(server);

  await hoard(t, server, 900, `GET / HTTP/1.1\r\nX: ${"x".repeat(120_000)}`);
  await (await connect(t, server)).expectServed();

  await server.logged("closed to make room");
  assert(peak(server) - before < 80, `${peak(server) - before} MiB for 103 MiB of requests`);
});

test("long polls that have ended hold nothing", async (t) => {
  const server = await startServer(t, ["--transports", "long-polling"]);
  const headers = stranger();
  // The error names the method, so each call leaves 30 KB unread.
  const calls = [1, 2, 3, 4].map((id) => call(String(id), "x".repeat(30_000))).join("");
  const visit = async () => {
    const { connectionToken } = await (await negotiate(server, headers)).json();
    const url = `${server.url}/metadata?id=${connectionToken}`;
    await fetch(url, { headers });
    await fetch(url, { method: "POST", headers, body: handshake() });
    await (await fetch(url, { headers })).text();
    await fetch(url, { method: "POST", headers, body: calls });
  };
  for (let count = 0; count < 30; count++) await visit();
  const before = peak(server);

  for (let count = 0; count < 100; count++) await visit();

  assert(peak(server) - before < 4, `${peak(server) - before} MiB for 11 MiB of answers`);
});
