// The limits that only real sockets can reach.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createConnection } from "node:net";
import { test } from "node:test";

import { login } from "./helpers/device.js";
import { within } from "./helpers/inbox.js";
import { startServer } from "./helpers/server.js";
import { tokenFor } from "./helpers/tokens.js";
import {
  CLOSED_WITH_AN_ERROR,
  bearer,
  call,
  connect,
  negotiate,
  stranger,
  tryUpgrade,
} from "./helpers/wire.js";

/** A TCP connection that says nothing. */
async function silentSocket(t, server) {
  const socket = createConnection(new URL(server.url).port, "127.0.0.1");
  t.after(() => socket.destroy());
  await within("a TCP connection", once(socket, "connect"));
  return socket.on("error", () => {}).resume();
}

test("beyond --max-connections a client gets 503 until another leaves", async (t) => {
  const server = await startServer(t, ["--max-connections", "2"]);
  const [staying, leaving] = [await connect(t, server), await connect(t, server)];

  assert.equal((await negotiate(server, stranger())).status, 503);
  const { status, headers, body } = await tryUpgrade(t, server);
  assert.deepEqual([status, body], [503, "the server is at its connection limit"]);
  assert.match(headers["retry-after"], /^\d+$/);
  await staying.expectServed();

  leaving.ws.close();
  await server.metricReaches("oneseat_sockets", 1);
  await (await connect(t, server)).expectServed();
});

test("of many upgrades at once, exactly --max-connections get in", async (t) => {
  const server = await startServer(t, ["--max-connections", "5", "--handshake-timeout", "1h"]);

  const answers = await Promise.all(Array.from({ length: 30 }, () => tryUpgrade(t, server)));

  const statuses = answers.map(({ status }) => status).sort();
  assert.deepEqual(statuses, [...Array(5).fill(101), ...Array(25).fill(503)]);
});

test("a socket that never sends a request gives up its place", async (t) => {
  const server = await startServer(t, ["--max-pending-sockets", "1"]);
  const silent = await silentSocket(t, server);

  await within("the silent socket to be closed", once(silent, "close"));

  await (await connect(t, server)).expectServed();
});

test("a websocket frame that claims too much is refused on its header alone", async (t) => {
  const server = await startServer(t);
  const bystander = await connect(t, server);
  const MASKED_BINARY_WITH_LONG_LENGTH = [0x82, 0xff];

  for (const length of [2n ** 20n, 2n ** 40n, 2n ** 63n - 1n, 2n ** 64n - 1n]) {
    const liar = await connect(t, server);
    const header = Buffer.alloc(14);
    header.set(MASKED_BINARY_WITH_LONG_LENGTH);
    header.writeBigUInt64BE(length, 2);

    liar.tcp.write(header);

    await liar.expectClose(1009, { type: 7, error: CLOSED_WITH_AN_ERROR, allowReconnect: true });
    await bystander.expectServed();
  }
});

const ATTEMPTS = 600;

/** Ways to earn `ATTEMPTS` lines from a server that logged everything. */
const NUISANCES = {
  async "bad tokens"(t, server) {
    for (let sent = 0; sent < ATTEMPTS; sent++) await (await negotiate(server, bearer("bad"))).text();
    assert.equal(await server.metric("oneseat_refusals_total"), ATTEMPTS);
  },

  async "bad arguments"(t, server) {
    const socket = await connect(t, server);
    for (let sent = 0; sent < ATTEMPTS; sent++) socket.send(call("", "UpdateStatus", "x".repeat(4096)));
    await socket.expectServed();
  },

  async "requests that are not HTTP"(t, server) {
    for (let sent = 0; sent < ATTEMPTS; sent++) {
      const socket = await silentSocket(t, server);
      await within("a refusal", once(socket.end("good morning\r\n\r\n"), "close"));
    }
  },

  async "connecting in a loop"(t, server) {
    const headers = bearer(tokenFor(13));
    const LINES_PER_VISIT = 3;
    for (let lines = 0; lines < ATTEMPTS; lines += LINES_PER_VISIT) {
      const socket = await connect(t, server, { headers });
      socket.ws.close();
      await socket.closed();
    }
  },
};

for (const [name, pester] of Object.entries(NUISANCES)) {
  test(`a client cannot fill the log with ${name}`, async (t) => {
    const server = await startServer(t, ["--max-calls-per-second", "100000"]);

    await pester(t, server);

    await login(t, server, 14, { hubs: ["metadata"] });
    await server.logged("[user:14]", "connection from first client instance");
    const lines = server.output.all;
    assert(lines.length < ATTEMPTS * 0.75, `${lines.length} lines`);
    assert(lines.every((line) => line.length < 1000));
  });
}

test("running out of file descriptors is survived", async (t) => {
  const wrapper = ["sh", "-c", 'ulimit -n 64 && exec "$@"', "sh"];
  const server = await startServer(t, [], { wrapper });
  const established = await login(t, server, 13);

  const hoard = await Promise.all(Array.from({ length: 100 }, () => silentSocket(t, server)));
  await server.logged("cannot accept a connection");
  await established.assertSeated();

  hoard.forEach((socket) => socket.destroy());
  await (await login(t, server, 14)).assertSeated();
  assert.equal((await server.admin("/readyz")).status, 200);
});

test("small messages are joined into websocket messages of 65,535 bytes at most", async (t) => {
  const socket = await connect(t, await startServer(t, ["--max-calls-in-flight", "500"]));
  const ids = Array.from({ length: 450 }, (_, id) => String(id));

  // Each is answered with a longer error.
  socket.send(ids.map((id) => call(id, "x".repeat(40))).join(""));

  for (const id of ids) assert.equal((await socket.replies.take("a reply")).invocationId, id);
  const largest = Math.max(...socket.frames.all.map(({ data }) => data.length));
  assert(largest > 65_000 && largest <= 65_535, `${largest} bytes`);
});
