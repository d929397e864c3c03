// A real Redis for one test.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { URL } from "node:url";

import { createClient } from "@redis/client";

import { eventually } from "./inbox.js";
import { Program, freePort, installed, scratchDirectory } from "./program.js";

/** The rules that the manual gives. */
export const LEAST_ACL = readFileSync(new URL("../../../docs/cluster.md", import.meta.url), "utf8")
  .match(/^ACL SETUSER oneseat on >PASSWORD (.*)$/m)[1]
  .split(" ");

/** What a node sends by the clock, and the count of its writes. */
const UPKEEP = /:writes:|\{home\}:(unswept|upgraded|everyone)|:v1:|"(ECHO|INFO|PING|SUNSUBSCRIBE)"/;

class Redis {
  /** The running `redis-server`. */
  program;
  #t;
  #flags;
  #client;
  #directory = scratchDirectory();

  constructor(t, port, flags) {
    this.port = port;
    this.url = `redis://127.0.0.1:${port}`;
    this.#t = t;
    this.#flags = flags;
  }

  /** Starts with what the last `SAVE` wrote, or else empty. */
  async start() {
    const server = process.env.REDIS_SERVER ?? installed("redis-server");
    const place = ["--bind", "127.0.0.1", "--port", this.port, "--dir", this.#directory];
    this.program = new Program(this.#t, [server, ...place, "--save", "", ...this.#flags]);
    await this.program.logged("Ready to accept connections");
  }

  async kill() {
    this.program.signal("SIGKILL");
    await this.program.exited();
    this.#client = undefined;
  }

  /** A command's answer. */
  async call(...command) {
    this.#client ??= createClient({ url: this.url, socket: { reconnectStrategy: false } })
      .on("error", () => {})
      .connect();
    return (await this.#client).sendCommand(command.map(String));
  }

  /** How many nodes subscribe to the channel whose name ends so. */
  async subscribers(ending) {
    const [channel] = await this.call("PUBSUB", "SHARDCHANNELS", `oneseat:v2:db0:*${ending}`);
    return channel ? (await this.call("PUBSUB", "SHARDNUMSUB", channel))[1] : 0;
  }

  /** As an operator who is curious might. */
  listenToEverything() {
    return new Program(this.#t, [installed("redis-cli"), "-p", this.port, "PSUBSCRIBE", "*"]);
  }

  /** A program whose output is every command from now on. */
  async monitor() {
    const monitor = new Program(this.#t, [installed("redis-cli"), "-p", this.port, "MONITOR"]);
    await monitor.logged("OK");
    return monitor;
  }

  /** Fails unless `action` costs these counts of commands, apart from upkeep. */
  async assertCost(expected, action) {
    const monitor = await this.monitor();
    const sent = () => monitor.lines("127.0.0.1:").filter((line) => !UPKEEP.test(line));
    const total = Object.values(expected).reduce((sum, count) => sum + count, 0);
    await action();
    // A call is answered without waiting for its writes.
    await eventually(`${total} commands`, () => sent().length >= total);
    await this.call("ECHO", "over");
    await monitor.logged('"ECHO"');
    monitor.signal("SIGKILL");

    const counts = {};
    for (const verb of sent().map((line) => line.match(/] "(\w+)"/)[1])) counts[verb] = (counts[verb] ?? 0) + 1;
    assert.deepEqual(counts, expected);
  }
}

/** Set `REDIS_SERVER` to try another server, such as Valkey. */
export async function startRedis(t, flags = []) {
  const redis = new Redis(t, await freePort(), flags);
  await redis.start();
  return redis;
}

/** A new authority, and a certificate for 127.0.0.1 that it has signed. */
export function makeCertificates() {
  const cwd = scratchDirectory();
  const request = (name, flags) => {
    const key = `-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key`;
    const command = `req -x509 ${key} -subj /CN=${name} -out ${name}.pem ${flags}`;
    execFileSync(installed("openssl"), command.trim().split(" "), { cwd, stdio: "pipe" });
  };
  request("ca", "");
  request("redis", "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE");
  return { authority: join(cwd, "ca.pem"), certificate: join(cwd, "redis.pem"), key: join(cwd, "redis.key") };
}
