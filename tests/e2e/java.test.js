// The official Java client.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { login } from "./helpers/device.js";
import { Program, TEST_TOOLS } from "./helpers/program.js";
import { startServer } from "./helpers/server.js";
import { tokenFor } from "./helpers/tokens.js";

const JARS = `${TEST_TOOLS}/java-client`;
const CLIENT = fileURLToPath(new URL("java/Client.java", import.meta.url));

test("the Java client calls, and is told of a second login", async (t) => {
  assert(existsSync(JARS), `${JARS} is missing; scripts/test installs what the tests need`);
  const server = await startServer(t, ["--transports", "websockets,long-polling"]);
  for (const [index, transport] of ["WEBSOCKETS", "LONG_POLLING"].entries()) {
    const args = [transport, `${server.url}/metadata`, tokenFor(index + 1)];
    const client = new Program(t, ["java", "-XX:TieredStopAtLevel=1", "-cp", `${JARS}/*`, CLIENT, ...args]);
    await client.logged("result", "4711");
    await login(t, server, index + 1, { hubs: ["metadata"] });
    await client.logged("told to leave");
  }
});
