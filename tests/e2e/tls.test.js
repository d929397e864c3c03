// The clients' listener with a certificate of its own.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createConnection } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { connect as connectTls } from "node:tls";

import { login } from "./helpers/device.js";
import { eventually, within } from "./helpers/inbox.js";
import { installed, scratchDirectory } from "./helpers/program.js";
import { startRelay } from "./helpers/relay.js";
import { Oneseat, startServer } from "./helpers/server.js";
import { call, connect } from "./helpers/wire.js";

// The certificates are made during the test, too late for Node to be told to trust them.
process.env.NODE_TLS_REJECT_UNAUTHORIZED = "0";

function makeCertificate(newKey = "ec -pkeyopt ec_paramgen_curve:P-256") {
  const cwd = scratchDirectory();
  const command = `req -x509 -newkey ${newKey} -nodes -subj /CN=localhost -keyout key.pem -out cert.pem`;
  execFileSync(installed("openssl"), command.split(" "), { cwd, stdio: "pipe" });
  const files = { cert: join(cwd, "cert.pem"), key: join(cwd, "key.pem") };
  const [cert, key] = [files.cert, files.key].map((file) => readFileSync(file, "utf8"));
  const flags = ["--tls-cert", files.cert, "--tls-key", files.key];
  return { files, flags, cert, key, serial: new X509Certificate(cert).serialNumber };
}

async function servedSerial(server) {
  const socket = connectTls(new URL(server.url).port, "127.0.0.1");
  await within("a TLS handshake", once(socket, "secureConnect"));
  const { serialNumber } = socket.getPeerCertificate();
  socket.destroy();
  return serialNumber;
}

test("every transport works over TLS, and so does resuming", async (t) => {
  const flags = ["--transports", "websockets,sse,long-polling", "--stateful-reconnect"];
  const server = await startServer(t, [...makeCertificate().flags, ...flags]);
  const relay = await startRelay(t, server);
  assert.match(server.url, /^https:/);

  for (const transport of ["ServerSentEvents", "LongPolling"]) {
    await (await login(t, server, transport.length, { transport, protocol: "json" })).assertSeated();
  }
  const device = await login(t, relay, 13, { stateful: true });
  relay.cut();
  relay.mend();
  await device.assertSeated();
});

test("a reader that fell behind gets the last bytes without asking for more", async (t) => {
  const flags = ["--max-outbound-queue", "64MiB", "--ping-interval", "1h", "--client-timeout", "2h"];
  const server = await startServer(t, [...makeCertificate().flags, ...flags]);
  const socket = await connect(t, server);
  const [id, calls] = ["x".repeat(30_000), 400];

  socket.tcp.pause();
  for (let sent = 0; sent < calls; sent++) socket.send(call(id, "GetChangesSince", sent));
  await eventually("the calls to run", async () => (await server.metric("oneseat_calls_total")) === calls);
  socket.tcp.resume();

  await socket.replies.take("the last reply", (reply) => reply.result?.lastProcessedQueueId === calls - 1);
});

test("a renewed certificate is taken up, and a bad one leaves the old in use", async (t) => {
  const [old, renewed] = [makeCertificate(), makeCertificate("rsa:2048")];
  const server = await startServer(t, old.flags);
  const device = await login(t, server, 13);

  // As an editor on Windows would save it.
  writeFileSync(old.files.cert, `\ufeff${renewed.cert.replaceAll("\n", "\r\n")}`);
  await server.logged("keeping the TLS certificate in use", "not the key of the first certificate");
  assert.equal(await servedSerial(server), old.serial);

  writeFileSync(old.files.key, renewed.key);
  await server.logged("using the new TLS certificate");
  assert.equal(await servedSerial(server), renewed.serial);
  await device.assertSeated();
});

test("a TLS handshake that stalls or fails gives up its place", async (t) => {
  const limits = ["--max-pending-sockets", "1", "--handshake-timeout", "2s"];
  const server = await startServer(t, [...makeCertificate().flags, ...limits]);

  for (const [sent, cause] of [
    [Buffer.from([0x16, 3, 1]), "timed out"],
    ["GET / HTTP/1.1\r\n\r\n", "is the client speaking plain HTTP?"],
  ]) {
    const socket = createConnection(new URL(server.url).port, "127.0.0.1").on("error", () => {});
    socket.resume().write(sent);
    await within("the socket to be closed", once(socket, "close"));
    await server.logged("TLS handshake", cause);
  }
  await (await connect(t, server)).expectServed();
});

test("a certificate that is joined to its bundle with no line end is served whole", async (t) => {
  const [own, ...bundle] = [makeCertificate(), makeCertificate(), makeCertificate()];
  writeFileSync(own.files.cert, [own, ...bundle].map(({ cert }) => cert.trim()).join(""));
  const server = await startServer(t, own.flags);

  const ask = ["s_client", "-showcerts", "-connect", new URL(server.url).host];
  const served = String(execFileSync(installed("openssl"), ask, { input: "", stdio: "pipe" }));
  for (const { cert } of [own, ...bundle]) assert(served.includes(cert));
});

/** The same certificate without the five bytes that say it is of version 3, nor its extensions. */
function versionOne(cert) {
  const der = new X509Certificate(cert).raw;
  const end = 8 + der.readUInt16BE(6);
  const sequence = (body) => Buffer.concat([Buffer.of(0x30, 0x82, body.length >> 8, body.length & 255), body]);
  const extensions = der.indexOf(Buffer.of(0x02, 0x03, 0x01, 0x00, 0x01, 0xa3)) + 5;
  const old = sequence(Buffer.concat([sequence(der.subarray(13, extensions)), der.subarray(end)]));
  return `-----BEGIN CERTIFICATE-----\n${old.toString("base64")}\n-----END CERTIFICATE-----\n`;
}

test("a mistake in the files is named at the start", async (t) => {
  const [{ files }, other, old] = [makeCertificate(), makeCertificate(), makeCertificate("rsa:2048")];
  writeFileSync(old.files.cert, versionOne(old.cert));
  const lostLine = other.cert.split("\n").toSpliced(3, 1).join("\n");
  writeFileSync(other.files.cert, other.cert + lostLine);
  for (const [flags, error] of [
    [["--tls-cert", files.cert], "needs both"],
    [old.flags, "version 1 certificate"],
    [other.flags, "expected whole PEM certificates"],
    [["--tls-cert", files.key, "--tls-key", files.key], "expected whole PEM certificates"],
    [["--tls-cert", files.cert, "--tls-key", files.cert], "expected a whole PEM private key"],
    [["--tls-cert", files.cert, "--tls-key", other.files.key], "not the key of the first certificate"],
    [["--tls-cert", `${files.cert}.gone`, "--tls-key", files.key], "cert.pem.gone: No such file"],
  ]) {
    const check = new Oneseat(t, ["check", "--dev", ...flags]);
    await check.logged(error);
    assert.notEqual(await check.exited(), 0);
  }
});
