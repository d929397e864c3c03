// The connections to osu-web's services: their number, their TLS, how they heal, and what an operator sees.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";

import { layCable } from "./helpers/cable.js";
import { ADMIN_TOKEN, TOGETHER, operate } from "./helpers/cluster.js";
import { login } from "./helpers/device.js";
import { eventually } from "./helpers/inbox.js";
import { IS_MYSQL, startMysql } from "./helpers/mysql.js";
import { startOsuWeb } from "./helpers/osu-web.js";
import { gather } from "./helpers/osu.js";
import { listening } from "./helpers/plays.js";
import { installed, scratchDirectory } from "./helpers/program.js";
import { tokenFor } from "./helpers/tokens.js";

const METADATA = { hubs: ["metadata"], protocol: "json" };
const [OFFLINE, ONLINE] = [0, 2];

const up = (service) => `oneseat_service_up{service="${service}"}`;
const count = async (web, from) => (await web.sql(`SELECT COUNT(*) AS n FROM ${from}`))[0].n;
const reaches = (web, from, n) => eventually(`${n} rows in ${from}`, async () => (await count(web, from)) === n);

/** A certificate for `localhost`, and the authority that signed it. */
function makeCertificate() {
  const cwd = scratchDirectory();
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
  const leaf = "-CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false";
  for (const rest of ["-subj /CN=ca -keyout ca.key -out ca.pem", `-subj /CN=db -keyout key.pem -out cert.pem ${leaf}`]) {
    execFileSync(installed("openssl"), `${request} ${rest}`.split(" "), { cwd, stdio: "pipe" });
  }
  return { authority: join(cwd, "ca.pem"), flags: [`--ssl-cert=${cwd}/cert.pem`, `--ssl-key=${cwd}/key.pem`] };
}

describe("osu-web's services", TOGETHER, () => {
  test("after a fail-over that leaves the old primaries read-only, writes reach the new ones", async (t) => {
    const web = await startOsuWeb(t, await startMysql(t));
    const next = await startOsuWeb(t, await startMysql(t), web.name);
    const redisCable = await layCable(t, web.redis);
    const server = await web.serve(["--admin-token", ADMIN_TOKEN], { REDIS_HOST: `127.0.0.1:${redisCable.port}` });
    await listening(web);

    await web.sql("SET GLOBAL read_only = ON");
    await web.redis.call("REPLICAOF", "127.0.0.1", next.redis.port);
    await Promise.all([7, 8, 9].map((user) => web.login(server, user, METADATA)));
    for (const service of ["mysql", "redis"]) await server.metricReaches(up(service), 0);
    // A login is recorded after its handshake is answered.
    await server.metricReaches('oneseat_unstored_writes{kind="login"}', 3);
    assert.match(JSON.stringify(await operate(server, "GET", "/status")), /read.only option[^}]*"unstored": ?3/);

    await Promise.all([web.cable.pointAt(next.mysql.port), redisCable.pointAt(next.redis.port)]);
    await reaches(next, "osu_logins", 3);
    await listening(next);
    for (const name of ["MySQL", "osu-web's Redis"]) await server.logged(`${name} is back after`);
    await server.metricReaches("oneseat_unstored_writes", 0);
    assert.equal(await server.metric("oneseat_lost_writes_total"), 0);
  });

  test("while Redis is full, a server with no rooms does not end those of another", async (t) => {
    const web = await startOsuWeb(t);
    const leases = `oneseat:osu-web:${web.name}:rooms`;
    const runOut = (lease) =>
      web.redis.call("EVAL", "#!lua flags=allow-oom\nredis.call('ZADD', KEYS[1], 1, ARGV[1])", 1, leases, lease);
    const swept = async () => {
      await runOut("1:1");
      await eventually("a sweep", async () => (await web.redis.call("ZSCORE", leases, "1:1")) === null);
    };
    const looks = async () => Number((await web.redis.call("INFO", "commandstats")).match(/zrangebyscore:calls=(\d+)/)[1]);
    const idle = await web.serve();
    await swept();
    const room = await gather(await web.login(await web.serve(), 7));
    await web.leased(room);

    await web.redis.call("CONFIG", "SET", "maxmemory", 1);
    await idle.metricReaches(up("redis"), 0);
    await runOut((await web.redis.call("ZRANGE", leases, 0, 0))[0]);
    const before = await looks();
    await eventually("looks at the leases", async () => (await looks()) >= before + 2);
    await web.redis.call("CONFIG", "SET", "maxmemory", 0);
    await swept();
    assert.equal((await web.room(room)).ends_at, null);
  });

  test("a locked table takes no more than 32 connections, and its writes follow", async (t) => {
    const web = await startOsuWeb(t);
    const server = await web.serve();
    const devices = await Promise.all(Array.from({ length: 40 }, (_, it) => web.login(server, 100 + it, METADATA)));
    await Promise.all(devices.map((it) => it.assertSeated()));
    const blocker = web.mysql.connect(web.name);
    t.after(() => blocker.end());
    const lock = await blocker.getConnection();
    await lock.query("LOCK TABLES phpbb_users WRITE");

    // Every call waits for the lock, and then another takes its place.
    let [busy, most] = [true, 0];
    const calls = Promise.all(
      devices.map(async ({ metadata }) => {
        for (const status of [ONLINE, OFFLINE]) {
          await metadata.invoke("UpdateStatus", status);
          await assert.rejects(metadata.invoke("RefreshFriends"));
        }
      }),
    ).finally(() => (busy = false));
    await eventually("the calls to end", async () => {
      most = Math.max(most, await count(web, `information_schema.processlist WHERE user = '${web.name}'`));
      return !busy;
    });
    await calls;
    assert(most > 16 && most <= 32, `${most} connections`);
    await lock.query("UNLOCK TABLES");
    await server.metricReaches("oneseat_unstored_writes", 0);
    assert.equal(await count(web, "phpbb_users WHERE NOT user_allow_viewonline"), 40);
  });

  test("a call outlasts a short cut, and a limit on prepared statements or a locked account", async (t) => {
    const web = await startOsuWeb(t, await startMysql(t));
    const server = await web.serve();
    const { metadata } = await web.login(server, 7, METADATA);
    await metadata.invoke("RefreshFriends");
    const tries = async () => (await web.sql("SHOW GLOBAL STATUS LIKE 'Connections'"))[0].Value;
    for (const [limit, lift] of [
      ["SET GLOBAL max_prepared_stmt_count = 0", "SET GLOBAL max_prepared_stmt_count = DEFAULT"],
      [`ALTER USER ${web.name} ACCOUNT LOCK`, `ALTER USER ${web.name} ACCOUNT UNLOCK`],
    ]) {
      await server.metricReaches(up("mysql"), 1);
      await web.sql(limit);
      await web.cable.mend();
      const before = await tries();
      const call = metadata.invoke("RefreshFriends");
      await eventually("some tries", async () => (await tries()) - before >= 3);
      await web.sql(lift);
      await call;
    }
  });

  test("what a forced stop could not store is named, and stored once by a process that shares the folder", async (t) => {
    const web = await startOsuWeb(t);
    const env = { ONESEAT_DATA_DIR: scratchDirectory() };
    const [old] = await Promise.all([0, 1, 2].map(() => web.serve([], env)));
    const device = await web.login(old, 7, METADATA);
    // The handshake is answered before the login's queries have run.
    await device.assertSeated();
    await old.metricReaches("oneseat_unstored_writes", 0);
    await web.cable.reset();
    for (const status of [ONLINE, OFFLINE]) await device.metadata.invoke("UpdateStatus", status);
    await old.beginDrain();
    old.signal("SIGTERM");
    await old.exited();
    assert.equal(old.lines("for user 7 is not stored, and waits in").length, 2);

    await web.cable.mend();
    await reaches(web, "phpbb_users WHERE NOT user_allow_viewonline", 1);
    await reaches(web, "osu_logins", 1);
  });

  test("MySQL is reached over TLS if it offers that, which can be demanded and verified", async (t) => {
    const { authority, flags } = makeCertificate();
    const secure = await startOsuWeb(t, await startMysql(t, [...flags, "--require-secure-transport"]));
    const plain = await startOsuWeb(t, await startMysql(t, [IS_MYSQL ? "--tls-version=" : "--skip-ssl"]));
    for (const [web, DB_CONNECTION_STRING, outcome] of [
      [secure, "", /ok: MySQL.*over TLS/],
      [secure, `Server=localhost;SslMode=VerifyFull;SslCa=${authority}`, /ok: MySQL.*over TLS/],
      [secure, `SslMode=VerifyFull;SslCa=${authority}`, /FAILED.*not valid for name/],
      [secure, "Server=localhost;SslMode=VerifyFull", /FAILED.*UnknownIssuer/],
      [plain, "", /ok: MySQL.*without TLS/],
      [plain, "SslMode=Required", /FAILED.*SSL/],
    ]) {
      assert.match((await web.check({ DB_CONNECTION_STRING })).output, outcome);
    }
  });

  test("osu-web's state is shown, and recovers with no traffic", async (t) => {
    const web = await startOsuWeb(t);
    const server = await web.serve();
    const { secret } = web.interop;
    web.interop.secret = "a new secret";
    await assert.rejects(gather(await web.login(server, 7)));
    assert.equal(await server.metric(up("interop")), 0);
    web.interop.secret = secret;
    await server.logged("osu-web is back after");
  });

  test("a revoked token's connections end, unless it was revoked for being refreshed", async (t) => {
    const web = await startOsuWeb(t);
    const server = await web.serve();
    const [revoked, refreshed] = [await web.login(server, 7), await web.login(server, 8)];
    await web.insert("oauth_clients", { id: 12, user_id: 9 });
    const scopes = ["multiplayer.write_manage", "delegate"];
    const expires_at = new Date(Date.now() + 3_600_000);
    await web.insert("oauth_access_tokens", { id: "bot", client_id: 12, scopes: JSON.stringify(scopes), revoked: 0, expires_at });
    const bot = await login(t, server, 9, { hubs: ["referee"], token: tokenFor("", { jti: "bot", scopes }) });
    await web.sql("UPDATE oauth_access_tokens SET revoked = 1 WHERE user_id = 7 OR id = 'bot'");
    const ending = "expires_at = NOW() + INTERVAL 30 SECOND";
    await web.sql(`UPDATE oauth_access_tokens SET revoked = 1, ${ending} WHERE user_id = 8`);
    for (const hub of ["multiplayer", "metadata", "spectator"]) await revoked[hub].next("DisconnectRequested");
    await bot.referee.next("DisconnectRequested");
    await refreshed.assertSeated();
  });

  test("a page of any site may connect, and resume unless that is turned off", async (t) => {
    const web = await startOsuWeb(t);
    const server = await web.serve();
    const headers = { Authorization: `Bearer ${await web.issueToken(7)}`, Origin: "https://tool.example" };
    const answer = await fetch(`${server.url}/metadata/negotiate?useStatefulReconnect=true`, { method: "POST", headers });
    assert.equal(answer.headers.get("Access-Control-Allow-Origin"), headers.Origin);
    assert.equal((await answer.json()).useStatefulReconnect, true);

    const file = join(scratchDirectory(), "oneseat.toml");
    writeFileSync(file, "stateful-reconnect = false");
    for (const off of [await web.serve(["--config", file]), await web.serve([], { ONESEAT_STATEFUL_RECONNECT: "false" })]) {
      const refused = await fetch(`${off.url}/metadata/negotiate?useStatefulReconnect=true`, { method: "POST", headers });
      assert.deepEqual([refused.status, (await refused.json()).useStatefulReconnect], [200, undefined]);
    }
  });
});
