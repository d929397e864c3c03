// The real binary, started for one test on ports of its own.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

import { Agent, setGlobalDispatcher } from "undici";

import { eventually } from "./inbox.js";
import { Program, scratchDirectory } from "./program.js";
import { AUDIENCE, PUBLIC_KEY_FILE } from "./tokens.js";

// No HTTP connection is reused. On a busy machine, a test could send its next request on one
// before noticing that the server has closed it.
setGlobalDispatcher(new Agent({ pipelining: 0 }));

export const BINARY =
  process.env.ONESEAT_BIN ?? fileURLToPath(new URL("../../../target/debug/oneseat", import.meta.url));

/** One of examples/, which cargo builds beside the server. */
export const exampleBinary = (name) => join(dirname(BINARY), "examples", name);

/** The environment without the developer's own settings. */
const CLEAN_ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(ONESEAT_|RUST_LOG$)/.test(name)),
);

/** Variables, so that a test's flags overrule them. */
const LISTENERS = {
  ONESEAT_LISTEN: "127.0.0.1:0",
  ONESEAT_ADMIN_LISTEN: "127.0.0.1:0",
  ONESEAT_WORKERS: "2",
};
const KEY = { ONESEAT_JWT_PUBLIC_KEY: PUBLIC_KEY_FILE, ONESEAT_JWT_AUDIENCE: AUDIENCE };

/** `oneseat` with any arguments. `wrapper` is a command that runs it, such as `prlimit`. Its data folder is new. */
export class Oneseat extends Program {
  constructor(t, args, { env = {}, wrapper = [], binary = BINARY } = {}) {
    assert(existsSync(binary), `${binary} is missing: run cargo build --bins --examples, or set ONESEAT_BIN`);
    super(t, [...wrapper, binary, ...args], { env: { ...CLEAN_ENV, ONESEAT_DATA_DIR: scratchDirectory(), ...env } });
    t.after(() => assert.deepEqual(this.lines("panicked at"), []));
  }
}

class Server extends Oneseat {
  /** `http://` and the address for game clients. */
  url;
  /** The same for the admin listener. */
  adminUrl;

  admin(path, init) {
    return fetch(this.adminUrl + path, init);
  }

  /** The sum of the series that begin with `name`, such as `oneseat_connections{hub="X"}`. */
  async metric(name) {
    const lines = (await (await this.admin("/metrics")).text()).split("\n");
    const series = lines.filter((line) => line.startsWith(`${name} `) || line.startsWith(`${name}{`));
    assert.notEqual(series.length, 0, `there is no metric ${name}`);
    return series.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  }

  metricReaches(name, value) {
    return eventually(`${name} to be ${value}`, async () => (await this.metric(name)) === value);
  }

  /** Sends SIGTERM, and waits until admission has closed. */
  async beginDrain() {
    this.signal("SIGTERM");
    await this.logged("draining for at most");
  }
}

/** Runs `oneseat serve` with `flags`. It trusts `tokenFor`'s key, unless a flag is `--dev`. */
export async function startServer(t, flags = [], { env, wrapper, binary, command = ["serve"] } = {}) {
  const settings = { ...LISTENERS, ...(flags.includes("--dev") ? {} : KEY), ...env };
  const server = new Server(t, [...command, ...flags], { env: settings, wrapper, binary });
  const address = async (label) => (await server.logged(label)).match(/https?:\S+/)[0];
  server.url = await address(/^listening on https?:/);
  server.adminUrl = await address(/^admin on http:/);
  return server;
}
