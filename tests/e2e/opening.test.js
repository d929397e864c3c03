// From the first request to the handshake's answer, over plain HTTP and websockets.

import assert from "node:assert/strict";
import { test } from "node:test";

import { startServer } from "./helpers/server.js";
import {
  RS,
  connect,
  echo,
  echoed,
  handshake,
  json,
  negotiate,
  stranger,
  tryUpgrade,
  upgrade,
} from "./helpers/wire.js";

const ID = "an id of 22 characters";
const availableTransports = [{ transport: "WebSockets", transferFormats: ["Text", "Binary"] }];
const VERSION_0 = { negotiateVersion: 0, connectionId: ID, availableTransports };
const VERSION_1 = { ...VERSION_0, negotiateVersion: 1, connectionToken: ID, tokenLifetimeSeconds: "an hour" };

const NEGOTIATIONS = [
  ["", VERSION_0],
  ["?negotiateVersion=0", VERSION_0],
  ["?negotiateVersion=1", VERSION_1],
  ["?negotiateVersion=9", VERSION_1],
  ["?negotiateVersion=1&useStatefulReconnect=true", VERSION_1],
  ["?negotiateVersion=one", { error: "The client requested a non-integer protocol version." }],
  [
    "?negotiateVersion=-1",
    { error: "The client requested version '-1', but the server does not support this version." },
  ],
];

test("negotiation", async (t) => {
  const server = await startServer(t);
  for (const [query, expected] of NEGOTIATIONS) {
    await t.test(query || "no version", async (t) => {
      const headers = stranger();
      const response = await negotiate(server, headers, query);
      assert.equal(response.status, 200);
      assert.equal(response.headers.get("content-type"), "application/json");
      const text = await response.text();
      const described = text.replace(/"[\w-]{22}"/g, `"${ID}"`).replace(/:35\d\d\b/, ':"an hour"');
      assert.deepEqual(JSON.parse(described), expected);

      const { connectionId, connectionToken = connectionId } = JSON.parse(text);
      if (!connectionToken) return;
      const socket = await connect(t, server, { path: `/metadata?id=${connectionToken}`, headers });
      await socket.expectServed();
    });
  }
});

test("an answer says how long its HTTP connection may be reused", async (t) => {
  const server = await startServer(t);
  for (const headers of [stranger(), {}]) {
    assert.equal((await negotiate(server, headers)).headers.get("keep-alive"), "timeout=2");
  }
});

test("one server takes the upgrade that another negotiated", async (t) => {
  const [first, second] = [await startServer(t), await startServer(t)];
  const headers = stranger();
  const { connectionToken } = await (await negotiate(first, headers)).json();

  const socket = await connect(t, second, { path: `/metadata?id=${connectionToken}`, headers });

  await socket.expectServed();
});

test("requests that are neither a negotiate nor an upgrade of a hub", async (t) => {
  const server = await startServer(t);
  for (const [method, path, status, body] of [
    ["GET", "/metadata/negotiate", 405, /must be a POST/],
    ["GET", "/metadata", 400, /^Connection ID required$/],
    ["POST", "/metadata", 400, /^Connection ID required$/],
    ["GET", "/metadata?id=polling", 400, /^Expected a WebSockets upgrade/],
    ["POST", "/chat/negotiate", 404, /no hub/],
    ["GET", "/dev/token?user=13", 404, /no hub/],
    ["GET", "/metrics", 404, /no hub/],
  ]) {
    await t.test(`${method} ${path}`, async () => {
      const response = await fetch(server.url + path, { method, headers: stranger() });
      assert.equal(response.status, status);
      assert.match(await response.text(), body);
    });
  }
  assert.equal((await tryUpgrade(t, server, { path: "/chat" })).status, 404);
});

const ACCEPTED = {
  "version 0": [json({ protocol: "json", version: 0 })],
  "version 2": [json({ protocol: "json", version: 2 })],
  "any case, any order and other keys": [json({ version: 1, client: [], protocol: "JSON" })],
  "a binary frame": [Buffer.from(handshake())],
  "a frame for each byte": [...handshake()],
};

const MALFORMED = "An unexpected error occurred during connection handshake.";
const REFUSED = {
  "an unknown protocol": [handshake("protobuf"), "The protocol 'protobuf' is not supported."],
  "version 3": [
    json({ protocol: "json", version: 3 }),
    "The server does not support version 3 of the 'json' protocol.",
  ],
  "no version": [json({ protocol: "json" }), MALFORMED],
  "not JSON": [`good morning${RS}`, MALFORMED],
  "an empty message": [RS, MALFORMED],
  "a call first": [echo(1), MALFORMED],
  "over the size limit": [" ".repeat(32 * 1024 + 1), "Handshake was canceled."],
};

test("the handshake", async (t) => {
  const server = await startServer(t);

  for (const [name, frames] of Object.entries(ACCEPTED)) {
    await t.test(`accepts ${name}`, async (t) => {
      const socket = await upgrade(t, server);
      socket.send(...frames);
      await socket.expect({});
      await socket.expectServed();
    });
  }

  for (const [name, [frame, error]] of Object.entries(REFUSED)) {
    await t.test(`refuses ${name}`, async (t) => {
      const socket = await upgrade(t, server);
      socket.send(frame);
      await socket.expectLast({ error });
    });
  }

  await t.test("may share its frame with calls", async (t) => {
    const socket = await upgrade(t, server);
    socket.send(handshake() + echo(1) + echo(2));
    await socket.expect({}, echoed(1), echoed(2));
  });

  for (const frame of [handshake("messagepack"), Buffer.from(handshake("messagepack"))]) {
    const type = Buffer.isBuffer(frame) ? "binary" : "text";
    await t.test(`for MessagePack, sent as ${type}, is answered in a binary frame`, async (t) => {
      const socket = await upgrade(t, server, { path: "/spectator" });
      socket.send(frame);
      assert.deepEqual(await socket.frames.take(), { data: Buffer.from(json({})), isBinary: true });
    });
  }
});

test("a websocket that sends no handshake is closed", async (t) => {
  const server = await startServer(t, ["--handshake-timeout", "100ms"]);
  const socket = await upgrade(t, server);
  await socket.expectLast({ error: "Handshake was canceled." });
});
