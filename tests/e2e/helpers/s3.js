// A real S3 server for one test: SeaweedFS, or s3s-fs where that could not be installed.

import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { AwsClient } from "aws4fetch";

import { layCable } from "./cable.js";
import { eventually } from "./inbox.js";
import { Program, TEST_TOOLS, freePort, scratchDirectory } from "./program.js";

const WEED = join(TEST_TOOLS, "seaweedfs/bin/weed");
const S3S_FS = join(TEST_TOOLS, "s3s-fs/bin/s3s-fs");
const [KEY, SECRET, BUCKET] = ["the-test-key", "the-test-secret", "replays"];

async function command(port) {
  const directory = scratchDirectory();
  if (!existsSync(WEED)) {
    assert(existsSync(S3S_FS), "no S3 server is installed; scripts/test installs what the tests need");
    return [S3S_FS, "--host=127.0.0.1", `--port=${port}`, `--access-key=${KEY}`, `--secret-key=${SECRET}`, directory];
  }
  const identity = { name: "test", credentials: [{ accessKey: KEY, secretKey: SECRET }], actions: ["Admin"] };
  const reader = { name: "reader", credentials: [{ accessKey: "the-reading-key", secretKey: SECRET }], actions: ["Read"] };
  writeFileSync(join(directory, "s3.json"), JSON.stringify({ identities: [identity, reader] }));
  const flags = [`-dir=${directory}`, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"];
  flags.push("-s3", `-s3.port=${port}`, "-s3.port.iceberg=0", `-s3.config=${directory}/s3.json`);
  flags.push(`-filer.localSocket=${directory}/filer.sock`, `-s3.localSocket=${directory}/s3.sock`);
  flags.push("-master.raftHashicorp", "-master.volumeSizeLimitMB=16", "-volume.max=32", "-volume.minFreeSpace=0");
  for (const name of ["master", "volume", "filer"]) flags.push(`-${name}.port=${await freePort()}`);
  for (const name of ["master", "volume", "filer", "s3"]) flags.push(`-${name}.port.grpc=${await freePort()}`);
  return [WEED, `-logdir=${directory}`, "-alsologtostderr", "server", ...flags];
}

/** Gives oneseat's variables as `env`, its link as `cable`, and `get(key)`, which reads an object. */
export async function startS3(t) {
  const port = await freePort();
  new Program(t, await command(port));
  const client = new AwsClient({ accessKeyId: KEY, secretAccessKey: SECRET, service: "s3", retries: 0 });
  const request = (key, init) => client.fetch(`http://127.0.0.1:${port}/${BUCKET}${key}`, init);
  const put = async (key, body) => (await request(key, { method: "PUT", body }).catch(() => {}))?.ok;
  await eventually("the bucket to be made", () => put(""));
  // A new SeaweedFS takes up to 20 s over its second object, which is more than oneseat waits.
  for (const key of ["/first", "/second"]) await eventually("the bucket to take an object", () => put(key, "?"));

  const cable = await layCable(t, { port });
  const S3_ENDPOINT = cable.url.replace("redis:", "http:");
  async function get(key) {
    const answer = await request(`/${key}`);
    assert.equal(answer.status, 200);
    return Buffer.from(await answer.arrayBuffer());
  }
  return { cable, get, env: { S3_ENDPOINT, S3_KEY: KEY, S3_SECRET: SECRET, REPLAYS_BUCKET: BUCKET } };
}
