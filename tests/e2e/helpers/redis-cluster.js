// A real Redis Cluster for one test.

import { eventually } from "./inbox.js";
import { freePort } from "./program.js";
import { startRedis } from "./redis.js";

const SLOTS = 16384;

class RedisCluster {
  /** Every `redis-server`, and those that began as primaries. */
  all = [];
  primaries = [];
  #t;
  #flags;

  constructor(t, flags) {
    this.#t = t;
    this.#flags = flags;
  }

  get #running() {
    return this.all.filter((redis) => redis.program.isRunning);
  }

  async #add() {
    const bus = await freePort();
    const flags = ["--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", 2000];
    const eager = ["--repl-diskless-sync-delay", 0, "--repl-ping-replica-period", 1];
    const stays = ["--cluster-allow-replica-migration", "no", "--cluster-require-full-coverage", "no"];
    const redis = await startRedis(this.#t, [...flags, ...eager, ...stays, ...(await this.#flags())]);
    redis.id = await redis.call("CLUSTER", "MYID");
    await redis.call("CLUSTER", "SET-CONFIG-EPOCH", this.all.length + 1);
    for (const other of this.#running) await other.call("CLUSTER", "MEET", "127.0.0.1", redis.port, bus);
    this.all.push(redis);
    return redis;
  }

  /** Waits until every server's `CLUSTER NODES` satisfies `holds`, and it serves. */
  async #agree(what, holds) {
    for (const redis of this.#running) {
      await eventually(what, async () => {
        const [nodes, info] = [await redis.call("CLUSTER", "NODES"), await redis.call("CLUSTER", "INFO")];
        return holds(nodes.trim().split("\n")) && info.includes("cluster_state:ok");
      });
    }
  }

  #met() {
    return this.#agree("the servers to meet", (lines) => this.all.every(({ id }) => lines.some((it) => it.startsWith(id))));
  }

  async start(shards, hasReplicas) {
    for (let index = 0; index < shards; index++) {
      const [first, next] = [index, index + 1].map((it) => Math.floor((it * SLOTS) / shards));
      this.primaries.push(await this.#add());
      await this.primaries[index].call("CLUSTER", "ADDSLOTSRANGE", first, next - 1);
    }
    const replicas = [];
    for (const primary of hasReplicas ? this.primaries : []) replicas.push([await this.#add(), primary]);
    await this.#met();
    for (const [replica, primary] of replicas) await replica.call("CLUSTER", "REPLICATE", primary.id);
    for (const [replica] of replicas) await replica.program.logged("Finished with success");
    await this.#agree("the replicas", (lines) => lines.filter((it) => it.includes("slave")).length === replicas.length);
  }

  /** A primary without slots. */
  async addShard() {
    const shard = await this.#add();
    await this.#met();
    return shard;
  }

  async primaryOf(name) {
    const [any] = this.#running;
    const slot = await any.call("CLUSTER", "KEYSLOT", name);
    const [, , [, port]] = (await any.call("CLUSTER", "SLOTS")).find(([first, last]) => first <= slot && slot <= last);
    return this.all.find((redis) => redis.port === port);
  }

  /** Waits until a replica has taken a dead primary's slots. */
  healed(dead) {
    return this.#agree("a fail-over", (lines) => lines.find((it) => it.startsWith(dead.id)).endsWith("disconnected"));
  }

  /** Waits until all servers know the same slots and epochs of each. */
  #sameConfiguration() {
    const configuration = async (redis) => {
      const lines = (await redis.call("CLUSTER", "NODES")).trim().split("\n");
      const servers = lines.map((line) => line.split(" ")).map(([id, , , , , , epoch, , ...slots]) => [id, epoch, slots]);
      return String(servers.sort());
    };
    const agree = async () => new Set(await Promise.all(this.#running.map(configuration))).size === 1;
    return eventually("the servers to agree on the slots", agree);
  }

  /** Moves the slot of a key or a channel, as `redis-cli --cluster reshard` does. */
  async moveSlot(name, to) {
    const [from, slot] = [await this.primaryOf(name), await to.call("CLUSTER", "KEYSLOT", name)];
    if (from === to) return;
    await to.call("CLUSTER", "SETSLOT", slot, "IMPORTING", from.id);
    await from.call("CLUSTER", "SETSLOT", slot, "MIGRATING", to.id);
    for (let keys; (keys = await from.call("CLUSTER", "GETKEYSINSLOT", slot, 2)).length; ) {
      await from.call("MIGRATE", "127.0.0.1", to.port, "", 0, 5000, "KEYS", ...keys);
    }
    for (const redis of new Set([to, from, ...this.#running])) await redis.call("CLUSTER", "SETSLOT", slot, "NODE", to.id);
    // A shard that imports before it has heard of this epoch can lose its slot to older gossip, for good.
    await this.#sameConfiguration();
  }
}

/** `flags` gives each server's own. */
export async function startRedisCluster(t, { shards = 3, replicas = false, flags = () => [] } = {}) {
  const cluster = new RedisCluster(t, flags);
  await cluster.start(shards, replicas);
  return cluster;
}
