// What osu-web gives its realtime server: a database, a Redis, the interop routes and a key file.

import { randomUUID } from "node:crypto";
import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { layCable } from "./cable.js";
import { login } from "./device.js";
import { eventually } from "./inbox.js";
import { startInterop } from "./interop.js";
import { IS_MYSQL, sharedMysql } from "./mysql.js";
import { scratchDirectory } from "./program.js";
import { startRedis } from "./redis.js";
import { Oneseat, startServer } from "./server.js";
import { PUBLIC_KEY_FILE, tokenFor } from "./tokens.js";

/** Set `OSU_WEB_SCHEMA` to run the tests on other tables, such as a dump of osu-web's own. */
const SCHEMA = readFileSync(process.env.OSU_WEB_SCHEMA ?? new URL("osu-web.sql", import.meta.url), "utf8");

/** The server finds its key and its audience as osu!'s does, with no flag. */
const NO_KEY_FLAGS = { ONESEAT_JWT_PUBLIC_KEY: "", ONESEAT_JWT_AUDIENCE: "" };

let databases = 0;

class OsuWeb {
  /** The name of this test's database, and of oneseat's account. */
  name = `osu_${++databases}`;
  password = "a database password";
  /** The working directory of the servers. */
  directory = scratchDirectory();
  #t;
  #pool;
  #columns;

  async start(t, mysql, name = this.name) {
    this.name = name;
    this.#t = t;
    copyFileSync(PUBLIC_KEY_FILE, join(this.directory, "oauth-public.key"));
    // One after another, or a failure would end the test while something else is still starting.
    this.mysql = mysql ?? (await sharedMysql());
    this.redis = await startRedis(t);
    this.interop = await startInterop(t, this);
    /** The link between oneseat and MySQL. */
    this.cable = await layCable(t, this.mysql);

    const proof = IS_MYSQL ? `BY '${this.password}'` : `VIA ed25519 USING PASSWORD('${this.password}')`;
    const admin = this.mysql.connect();
    await admin.query(`
      CREATE DATABASE ${name} CHARACTER SET utf8mb4;
      CREATE USER ${name} IDENTIFIED ${proof};
      GRANT SELECT, INSERT, UPDATE, DELETE ON ${name}.* TO ${name}`);
    await admin.end();
    this.#pool = this.mysql.connect(name);
    t.after(() => this.#pool.end());
    await this.sql(SCHEMA);
    // The ids differ from each other, and from any that the server would make up.
    await this.sql("ALTER TABLE multiplayer_rooms AUTO_INCREMENT = 4000");
    await this.sql("ALTER TABLE multiplayer_playlist_items AUTO_INCREMENT = 9000");
    this.#columns = await this.sql(`
      SELECT table_name AS owner, column_name AS name, data_type AS type,
        is_nullable = 'NO' AND column_default IS NULL AND extra = '' AS required
      FROM information_schema.columns WHERE table_schema = DATABASE()`);
    await this.addBeatmap(75);
    return this;
  }

  /** The variables of osu!'s server. */
  get env() {
    return {
      DB_HOST: "127.0.0.1",
      DB_PORT: new URL(this.cable.url).port,
      DB_NAME: this.name,
      DB_USER: this.name,
      DB_PASS: this.password,
      REDIS_HOST: `127.0.0.1:${this.redis.port}`,
      SHARED_INTEROP_DOMAIN: this.interop.url,
      SHARED_INTEROP_SECRET: this.interop.secret,
    };
  }

  /** Runs `oneseat serve --osu-web`. */
  serve(flags = [], env = {}) {
    return startServer(this.#t, ["--osu-web", ...flags], this.#options(env));
  }

  /** Runs `oneseat check --osu-web`. */
  async check(env = {}) {
    if ((await this.sql("SELECT 1 FROM phpbb_users WHERE user_id = 3")).length === 0) await this.addUser(3);
    const program = new Oneseat(this.#t, ["check", "--osu-web"], this.#options(env));
    return { code: await program.exited(), output: program.output.all.join("\n") };
  }

  #options(env) {
    return { env: { ...NO_KEY_FLAGS, ...this.env, ...env }, wrapper: ["env", "-C", this.directory] };
  }

  async sql(statement, values) {
    return (await this.#pool.query(statement, values))[0];
  }

  /** Adds a row and gives its id. Columns that it must have and that oneseat ignores are filled in. */
  async insert(table, row) {
    const filler = ({ type }) => ({ json: "{}", timestamp: new Date() })[type] ?? 0;
    const required = this.#columns.filter((it) => it.owner === table && it.required);
    const filled = { ...Object.fromEntries(required.map((it) => [it.name, filler(it)])), ...row };
    return (await this.sql("INSERT INTO ?? SET ?", [table, filled])).insertId;
  }

  addUser(id, columns = {}) {
    const username = `user${id}`;
    const unique = this.#columns.some((it) => it.name === "username_clean") && { username_clean: username };
    return this.insert("phpbb_users", { user_id: id, username, ...unique, ...columns });
  }

  addBeatmap(id, columns = {}) {
    const beatmap = { beatmapset_id: 1, checksum: "a5b99395", approved: 1, difficultyrating: 2.5 };
    return this.insert("osu_beatmaps", { beatmap_id: id, ...beatmap, ...columns });
  }

  /** A token that has its row. `columns` replace the row's. */
  async issueToken(user, columns = {}) {
    const [id, expires_at] = [randomUUID(), new Date(Date.now() + 3_600_000)];
    await this.insert("oauth_access_tokens", { id, user_id: user, revoked: 0, expires_at, ...columns });
    return tokenFor(user, { jti: id });
  }

  /** As `login`, for a user who gets an account if they have none. */
  async login(server, user, options = {}) {
    const [known] = await this.sql("SELECT 1 FROM phpbb_users WHERE user_id = ?", [user]);
    if (!known) await this.addUser(user);
    return login(this.#t, server, user, { token: await this.issueToken(user), ...options });
  }

  /** A room's match history, as lines such as `player_joined 7` or `game_started 9000`. */
  async history(room) {
    const query = "SELECT * FROM multiplayer_realtime_room_events WHERE room_id = ? ORDER BY id";
    const entries = await this.sql(query, [room]);
    return entries.map((it) => `${it.event_type} ${it.user_id ?? it.playlist_item_id}`);
  }

  /** A room's row, with the rows of its items and the users who are `present` in it. */
  async room(id) {
    const [room] = await this.sql("SELECT * FROM multiplayer_rooms WHERE id = ?", [id]);
    const items = await this.sql("SELECT * FROM multiplayer_playlist_items WHERE room_id = ? ORDER BY id", [id]);
    const users = await this.sql("SELECT user_id FROM multiplayer_rooms_high WHERE room_id = ? AND in_room", [id]);
    return { ...room, items, present: users.map((it) => it.user_id).sort() };
  }

  /** Waits until a room has a lease. A room opens without one if Redis is slow, and gets it with the next renewal. */
  leased(room) {
    const leases = () => this.redis.call("ZRANGE", `oneseat:osu-web:${this.name}:rooms`, 0, -1);
    return eventually(`the lease of room ${room}`, async () => (await leases()).some((it) => it.startsWith(`${room}:`)));
  }

  /** The statements that oneseat runs during `action`, without its polls and those that set up a connection. */
  async queriesDuring(action) {
    await this.sql("TRUNCATE mysql.general_log; SET GLOBAL general_log = ON");
    await action();
    await this.sql("SET GLOBAL general_log = OFF");
    const logged = await this.sql(
      "SELECT argument FROM mysql.general_log WHERE command_type IN ('Query', 'Execute') AND user_host LIKE ?",
      [`${this.name}[%`],
    );
    const isPoll = (sql) => /bss_process_queue|daily_challenge|matchmaking_pools|WHERE FALSE|WHERE revoked|PROCESSLIST|legacy_score/.test(sql);
    return logged.map((it) => String(it.argument)).filter((it) => !/^(SET |SELECT @@)/.test(it) && !isPoll(it));
  }
}

/** `mysql` is a server of the test's own, if it needs one, and `name` that of its database there. */
export function startOsuWeb(t, mysql, name) {
  return new OsuWeb().start(t, mysql, name);
}
