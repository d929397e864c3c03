// The example games' own binaries, alone or as the nodes of a cluster.

import { once } from "node:events";
import { createServer, request } from "node:http";
import { connect } from "node:net";

import { Oneseat, exampleBinary } from "./server.js";

const FLAGS = ["--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0", "--workers=2"];

/** Starts an example, which gains its `url` and `port`. */
export async function startExample(t, name, flags, env) {
  const game = new Oneseat(t, [...FLAGS, ...flags], { binary: exampleBinary(name), env });
  game.url = (await game.logged("Play at http:")).match(/http:\S+/)[0];
  game.port = Number(new URL(game.url).port);
  return game;
}

/** Passes each new request and websocket to `balancer.target`. */
export async function startBalancer(t, target) {
  const balancer = { target };
  const server = createServer((from, to) => {
    const { method, url: path, headers } = from;
    const onward = request({ host: "127.0.0.1", port: balancer.target.port, agent: false, method, path, headers });
    onward.on("response", (answer) => answer.pipe(to.writeHead(answer.statusCode, answer.headers)));
    from.pipe(onward.on("error", () => to.destroy()));
  });
  server.on("upgrade", ({ url, headers }, client) => {
    const onward = connect(balancer.target.port, "127.0.0.1");
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    onward.write(`GET ${url} HTTP/1.1\r\n${lines.join("")}\r\n`);
    client.on("error", () => onward.destroy()).pipe(onward);
    onward.on("error", () => client.destroy()).pipe(client);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return Object.assign(balancer, { url: `http://127.0.0.1:${server.address().port}` });
}
