// Keys and tokens shaped as well-known issuers write them, signed by Node's own cryptography, and
// the ways a server reaches an issuer's keys.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { constants, createHmac, generateKeyPairSync, randomBytes, randomUUID, sign } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { createServer as createTcpServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";

import { login } from "./helpers/device.js";
import { installed, scratchDirectory } from "./helpers/program.js";
import { Oneseat, startServer } from "./helpers/server.js";
import { bearer, negotiate } from "./helpers/wire.js";

const folder = scratchDirectory();
const SECRET = randomBytes(32).toString("hex");
const PAIRS = {
  RS: generateKeyPairSync("rsa", { modulusLength: 2048 }),
  ES256: generateKeyPairSync("ec", { namedCurve: "P-256" }),
  ES384: generateKeyPairSync("ec", { namedCurve: "P-384" }),
  EdDSA: generateKeyPairSync("ed25519"),
};
const pairFor = (algorithm) => PAIRS[algorithm] ?? PAIRS.RS;
const jwk = (algorithm, more) => ({ ...pairFor(algorithm).publicKey.export({ format: "jwk" }), kid: "k", ...more });

function save(name, contents) {
  writeFileSync(join(folder, name), contents);
  return join(folder, name);
}

function openssl(command) {
  return String(execFileSync(installed("openssl"), command.split(" "), { cwd: folder, stdio: "pipe" }));
}

function certificate(algorithm, extensions = "") {
  save("key.pem", pairFor(algorithm).privateKey.export({ type: "pkcs8", format: "pem" }));
  return openssl(`req -x509 -key key.pem -subj /CN=issuer${extensions}`);
}

function token(algorithm, claims = { sub: "13" }, header = {}) {
  const message = [
    { alg: algorithm, kid: "k", ...header },
    { exp: 4102444800, ...claims },
  ]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  const hash = algorithm === "EdDSA" ? null : `sha${algorithm.slice(2)}`;
  const pss = { padding: constants.RSA_PKCS1_PSS_PADDING, saltLength: constants.RSA_PSS_SALTLEN_DIGEST };
  const key = { key: pairFor(algorithm).privateKey, dsaEncoding: "ieee-p1363" };
  const signature = algorithm.startsWith("HS")
    ? createHmac(hash, SECRET).update(message).digest()
    : sign(hash, Buffer.from(message), algorithm.startsWith("PS") ? { ...key, ...pss } : key);
  return `${message}.${signature.toString("base64url")}`;
}

async function listen(t, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

const publishing = (keys) => (_, response) => response.end(JSON.stringify(keys));
const NO_KEY = { ONESEAT_JWT_PUBLIC_KEY: "", ONESEAT_JWT_AUDIENCE: "", ONESEAT_JWT_NO_AUDIENCE: "true" };
const trusting = (t, flags, env) => startServer(t, flags, { env: { ...NO_KEY, ...env } });
const status = async (server, token) => (await negotiate(server, bearer(token))).status;

const ISSUERS = {
  Keycloak: {
    keys: { keys: [jwk("RS256", { kid: "e", use: "enc", alg: "RSA-OAEP" }), jwk("PS256", { alg: "PS256" })] },
    flags: "--jwt-issuer https://id.example/realms/game --jwt-audience game",
    token: token("PS256", { iss: "https://id.example/realms/game", aud: ["game", "account"], sub: "13" }),
  },
  Auth0: {
    keys: { keys: [jwk("RS256", { use: "sig", alg: "RS256" })] },
    flags: "--jwt-issuer https://game.auth0.example/ --jwt-scope play",
    token: token("RS256", { iss: "https://game.auth0.example/", sub: "auth0|13", scope: "openid play" }),
    user: "auth0|13",
  },
  Entra: {
    keys: { keys: [jwk("RS256", { use: "sig", x5t: "k" })] },
    flags: "--jwt-user-claim oid --jwt-scope play",
    token: token("RS256", { oid: "13", sub: "x", uti: "u", scp: "play", groups: Array(200).fill(randomUUID()) }),
  },
  Firebase: {
    keys: { old: certificate("ES256"), k: certificate("RS256") },
    flags: "--jwt-audience game",
    token: token("RS256", { aud: "game", sub: "13" }),
  },
  Logto: {
    keys: { keys: [jwk("ES384", { use: "sig", alg: "ES384" })] },
    flags: "--jwt-audience https://game.example",
    token: token("ES384", { aud: "https://game.example", sub: "13", jti: "j" }, { typ: "at+jwt" }),
  },
  "an issuer that names Ed25519": {
    keys: { keys: [jwk("EdDSA", { alg: "Ed25519", key_ops: ["verify"] })] },
    flags: "--jwt-algorithm EdDSA",
    token: token("EdDSA", undefined, { alg: "Ed25519" }),
  },
  "an issuer that writes its key in plain base64": {
    keys: { keys: [jwk("RS256", { n: Buffer.from(jwk("RS256").n, "base64url").toString("base64") })] },
    flags: "--jwt-algorithm RS256",
    token: token("RS256"),
  },
  "ASP.NET Identity": {
    flags: `--jwt-secret ${SECRET} --jwt-user-claim nameid`,
    token: token("HS256", { nameid: "13" }, { alg: "http://www.w3.org/2001/04/xmldsig-more#hmac-sha256" }),
  },
};

for (const [name, { keys, flags, token, user = "13" }] of Object.entries(ISSUERS)) {
  test(`a stock client is let in with a token of ${name}`, async (t) => {
    const url = keys ? ["--jwt-jwks-url", `http://${await listen(t, createServer(publishing(keys)))}`] : [];
    const server = await trusting(t, [...url, ...flags.split(" ")]);
    // osu!'s hubs go on to close a user whose id is no number.
    await login(t, server, user, { token, instance: null, hubs: ["metadata"] }).catch(() => {});
    await server.logged(`[user:${user}]`, "connection from first client instance");
  });
}

test("the configuration decides the algorithms, and every one can be chosen", async (t) => {
  const all = ["HS", "RS", "PS"].flatMap((kind) => [256, 384, 512].map((bits) => kind + bits));
  all.push("ES256", "ES384", "EdDSA");
  const files = Object.keys(PAIRS).map((kind) => save(`${kind}.crt`, certificate(kind)));
  for (const [flags, accepted] of [
    [["--jwt-public-key", files.join()], ["HS256", "RS256", "ES256", "ES384", "EdDSA"]],
    [["--jwt-public-key", files[0], "--jwt-algorithm", "rs512,HS384"], ["HS384", "RS512"]],
    [["--jwt-public-key", files.join(), "--jwt-algorithm", all.join()], all],
  ]) {
    const server = await trusting(t, flags, { ONESEAT_JWT_SECRET: `${SECRET}\n` });
    for (const algorithm of all) {
      assert.equal(await status(server, token(algorithm)), accepted.includes(algorithm) ? 200 : 401, algorithm);
      if (!accepted.includes(algorithm)) await server.logged("refused", `algorithm, \`${algorithm}\``);
    }
  }
});

test("--jwt-no-audience lets in no token that names another service", async (t) => {
  const server = await trusting(t, ["--jwt-secret", SECRET]);
  assert.equal(await status(server, token("HS256")), 200);
  assert.equal(await status(server, token("HS256", { sub: "13", aud: "billing" })), 401);
});

test("the variable may hold the key itself, and a private one is not shown", async (t) => {
  const pem = PAIRS.RS.publicKey.export({ type: "spki", format: "pem" });
  assert.equal(await status(await trusting(t, [], { ONESEAT_JWT_PUBLIC_KEY: pem }), token("RS256")), 200);

  const secret = PAIRS.RS.privateKey.export({ type: "pkcs8", format: "pem" });
  const check = new Oneseat(t, ["check"], { env: { ONESEAT_JWT_PUBLIC_KEY: secret } });
  assert.equal(await check.exited(), 1);
  await check.logged("this is a private key");
  assert.deepEqual(check.lines(secret.split("\n")[1]), []);
});

test("keys are fetched through a proxy, though some of the system's certificates cannot be read", async (t) => {
  const keys = publishing({ keys: [jwk("RS256")] });
  const authorities = join(folder, "authorities");
  mkdirSync(authorities);
  const cert = certificate("ES256", " -addext subjectAltName=DNS:id.test -addext basicConstraints=CA:FALSE");
  save("authorities/private.pem", cert);
  save("authorities/damaged.pem", "-----BEGIN CERTIFICATE-----\n!\n");
  symlinkSync("gone", join(authorities, "dangling.pem"));
  const issuer = createTlsServer({ cert, key: readFileSync(join(folder, "key.pem")) }, keys);

  const seen = [];
  const note = ({ method, url, headers }) => seen.push([method, url, headers.host, headers["proxy-authorization"]]);
  const proxy = createServer(keys).on("request", note);
  proxy.on("connect", (request, socket) => {
    note(request);
    socket.write("HTTP/1.1 200 Connection established\r\n\r\n");
    issuer.emit("connection", socket);
  });
  const address = `http://me:p%40ss@${await listen(t, proxy)}`;
  const env = { SSL_CERT_FILE: "", SSL_CERT_DIR: authorities, no_proxy: "other.test" };

  for (const scheme of ["http", "https"]) {
    const flags = ["--jwt-jwks-url", `${scheme}://id.test/keys?v=1`];
    const server = await trusting(t, flags, { ...env, [`${scheme}_proxy`]: address });
    assert.equal(await status(server, token("RS256")), 200);
    await server.logged("some certificate authorities cannot be read");
  }
  const credentials = `Basic ${btoa("me:p@ss")}`;
  assert.deepEqual(seen, [
    ["GET", "http://id.test/keys?v=1", "id.test", credentials],
    ["CONNECT", "id.test:443", "id.test:443", credentials],
  ]);
});

test("keys are read from an answer that follows a 103 and ends with its connection", async (t) => {
  const head = "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nConnection: close\r\n\r\n";
  const answer = head + JSON.stringify({ keys: [jwk("RS256")] });
  const issuer = createTcpServer((socket) => socket.once("data", () => socket.end(answer)));
  await once(issuer.listen(0, "127.0.0.1"), "listening");
  t.after(() => issuer.close());
  // Loopback is reached directly, so a proxy that answers nothing useful is never asked.
  const env = { http_proxy: await listen(t, createServer(publishing({}))), no_proxy: "", NO_PROXY: "" };
  const server = await trusting(t, ["--jwt-jwks-url", `http://127.0.0.1:${issuer.address().port}`], env);
  assert.equal(await status(server, token("RS256")), 200);
});

test("a Redis password that cuts its URL short is refused, and not shown", async (t) => {
  for (const password of ["12#b", "12?b", "12/3"]) {
    const check = new Oneseat(t, ["check", "--dev", "--redis-url", `redis://default:${password}@127.0.0.1:1`]);
    assert.equal(await check.exited(), 1);
    await check.logged("%23");
    assert.deepEqual(check.lines("default:12"), []);
  }
});
