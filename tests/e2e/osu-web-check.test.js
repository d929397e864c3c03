// `oneseat check --osu-web`, and the settings of osu!'s own server.

import assert from "node:assert/strict";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";

import { startMysql } from "./helpers/mysql.js";
import { startOsuWeb } from "./helpers/osu-web.js";
import { freePort } from "./helpers/program.js";

test("the check passes on a sound installation, and changes nothing", async (t) => {
  const web = await startOsuWeb(t);
  await web.addUser(3);
  await web.insert("multiplayer_playlist_items", { room_id: 1, owner_id: 7, beatmap_id: 75, ruleset_id: 0 });
  const tables = (await web.sql("SHOW TABLES")).flatMap(Object.values);
  const contents = () => Promise.all(tables.map((table) => web.sql("SELECT * FROM ??", [table])));
  const before = await contents();

  const { code, output } = await web.check();
  assert.equal(code, 0, output);
  for (const works of [/MySQL .* answers/, /statements can be run/, /Redis answers/, /accepts our signature/]) {
    assert.match(output, works);
  }
  assert.deepEqual(await contents(), before);
  assert.equal(await web.redis.call("DBSIZE"), 0);

  const { DB_PORT: port } = web.env;
  const DB_CONNECTION_STRING =
    `Server=127.0.0.1;Port=${port};Database=${web.name};Uid=${web.name};Pwd='${web.password}';`;
  assert.equal((await web.check({ DB_CONNECTION_STRING, DB_USER: "", DB_PASS: "", DB_NAME: "" })).code, 0);
});

test("the check names everything to mend at once, and no secret", async (t) => {
  const web = await startOsuWeb(t);
  rmSync(join(web.directory, "oauth-public.key"));
  const { code, output } = await web.check({
    DB_PASS: "hunter2",
    REDIS_HOST: `127.0.0.1:${await freePort()},password=hunter2`,
    SHARED_INTEROP_SECRET: "hunter2",
  });
  assert.equal(code, 1);
  for (const advice of [/Access denied.*DB_PASS/, /REDIS_HOST/, /invalid_signature.*_SECRET/, /oauth-public\.key/]) {
    assert.match(output, advice);
  }
  assert.doesNotMatch(output, /hunter2|timestamp=/);
});

test("the check finds a missing table, column or right, and a server that is not osu-web", async (t) => {
  const web = await startOsuWeb(t);
  await web.sql(`
    DROP TABLE chat_filters, osu_user_stats_taiko;
    ALTER TABLE multiplayer_playlist_items DROP COLUMN freestyle;
    REVOKE UPDATE ON ${web.name}.* FROM ${web.name}`);
  const other = createServer((_, response) => response.writeHead(404).end()).listen(0, "127.0.0.1");
  await once(other, "listening");
  t.after(() => other.close());

  const SHARED_INTEROP_DOMAIN = `http://127.0.0.1:${other.address().port}`;
  const { code, output } = await web.check({ SHARED_INTEROP_DOMAIN, BANCHO_BOT_USER_ID: 4 });
  assert.equal(code, 1);
  const tables = [/chat_filters.*doesn't exist/, /stats_taiko/, /freestyle/, /UPDATE.*denied.*phpbb_users/];
  for (const fault of [...tables, /User 4.*BANCHO_BOT_USER_ID/, /is not osu-web/]) {
    assert.match(output, fault);
  }
});

test("the check fails for a read-only MySQL or Redis, an unwritable data folder, and S3's clock", async (t) => {
  const web = await startOsuWeb(t, await startMysql(t, ["--read-only"]));
  await web.redis.call("REPLICAOF", "127.0.0.1", await freePort());
  const expired = "<Error><Code>AccessDenied</Code><Message>Request has expired</Message></Error>";
  const s3 = createServer((_, response) => response.writeHead(403).end(expired)).listen(0, "127.0.0.1");
  await once(s3, "listening");
  t.after(() => s3.close());

  const { code, output } = await web.check({
    ...{ SAVE_REPLAYS: 1, REPLAYS_BUCKET: "replays", S3_KEY: "key", S3_SECRET: "secret" },
    S3_ENDPOINT: `http://127.0.0.1:${s3.address().port}`,
    ONESEAT_DATA_DIR: "oauth-public.key/data",
  });
  assert.equal(code, 1);
  for (const fault of [/FAILED.*read.only option/, /FAILED.*read only replica/, /--data-dir/, /machine's clock/]) {
    assert.match(output, fault);
  }
});
