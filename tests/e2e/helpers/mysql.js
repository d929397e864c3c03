// A real MySQL, or MariaDB where that could not be installed. Set `TEST_MYSQL` to choose.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { cp, mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { userInfo } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { promisify } from "node:util";

import { createPool } from "mysql2/promise";

import { Program, TEST_TOOLS, freePort, installed, scratchDirectory } from "./program.js";

/** `mariadb`, or a folder of `TEST_TOOLS` such as `mysql` or `mysql9`. */
const ENGINE = process.env.TEST_MYSQL ?? (existsSync(join(TEST_TOOLS, "mysql")) ? "mysql" : "mariadb");
export const IS_MYSQL = ENGINE !== "mariadb";
const MYSQLD = join(TEST_TOOLS, ENGINE, "bin/mysqld");
assert(!IS_MYSQL || existsSync(MYSQLD), `${MYSQLD} is missing; scripts/test installs what the tests need`);

const flagsFor = (data) => [
  "--no-defaults",
  `--user=${userInfo().username}`,
  `--datadir=${data}`,
  ...(IS_MYSQL ? ["--innodb-redo-log-capacity=8M", "--innodb-flush-method=nosync"] : ["--innodb-log-file-size=8M"]),
];

/** A data folder to copy. Making one takes many seconds, so it is kept for later runs. */
async function emptyData() {
  const kept = join(TEST_TOOLS, `${ENGINE}-empty-data`);
  if (existsSync(kept)) return kept;
  await mkdir(TEST_TOOLS, { recursive: true });
  const fresh = await mkdtemp(`${kept}-`);
  const [program, ...flags] = IS_MYSQL
    ? [MYSQLD, "--initialize-insecure"]
    : [installed("mariadb-install-db"), "--auth-root-authentication-method=normal", "--skip-test-db"];
  await promisify(execFile)(program, [...flagsFor(fresh), ...flags]);
  // The rename fails if another test file got there first.
  await rename(fresh, kept).catch(() => rm(fresh, { recursive: true }));
  return kept;
}

class Mysql {
  /** The running server. */
  program;
  #t;
  #flags;
  #directory = scratchDirectory();

  async initialize(t, flags) {
    const data = join(this.#directory, "data");
    await cp(await emptyData(), data, { recursive: true });
    this.port = await freePort();
    this.#t = t;
    this.#flags = [
      ...flagsFor(data),
      ...(IS_MYSQL ? ["--mysqlx=off", "--skip-log-bin"] : ["--plugin-load-add=auth_ed25519"]),
      ...["--bind-address=127.0.0.1", `--port=${this.port}`, `--socket=${this.#directory}/socket`],
      ...["--performance-schema=off", "--innodb-flush-log-at-trx-commit=2", "--skip-innodb-doublewrite"],
      "--log-output=TABLE",
      // A zone other than UTC shows any connection that does not set its own.
      "--default-time-zone=+09:00",
      ...flags,
    ];
    await this.start();
    return this;
  }

  async start() {
    this.program = new Program(this.#t, [IS_MYSQL ? MYSQLD : installed("mariadbd"), ...this.#flags]);
    await this.program.logged("ready for connections");
  }

  async kill() {
    this.program.signal("SIGKILL");
    await this.program.exited();
  }

  /** The administrator's connections, in UTC. */
  connect(database) {
    const socketPath = `${this.#directory}/socket`;
    const options = { socketPath, database, user: "root", multipleStatements: true, timezone: "Z", jsonStrings: true };
    return createPool(options).on("connection", (it) => it.query("SET time_zone = '+00:00'", () => {}));
  }
}

/** A server of one test's own. */
export function startMysql(t, flags = []) {
  return new Mysql().initialize(t, flags);
}

const cleanups = [];
after(() => Promise.all(cleanups.map((cleanup) => cleanup())));
let shared;

/** The server that lasts as long as the test file. */
export function sharedMysql() {
  return (shared ??= startMysql({ after: (cleanup) => cleanups.push(cleanup) }));
}
