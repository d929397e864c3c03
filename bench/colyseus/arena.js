// The game of examples/arena.rs on Colyseus. It runs on Bun, whose websockets are uWebSockets.
// bun arena.js PORT

import { BunWebSockets } from "@colyseus/bun-websockets";
import { Room, Server } from "@colyseus/core";
import { StateView, schema } from "@colyseus/schema";

const SIZE = 1000;
const SPEED = 7;
const SIGHT = 450;

const Player = schema({ x: "uint16", y: "uint16" }, "Player");
// As a tagged field of Player, it would reach everybody in whose sight that player comes.
const Secret = schema({ energy: "uint8" }, "Secret");
const State = schema({ players: { map: Player, view: true }, secrets: { map: Secret, view: true } }, "State");

const step = (from, heading) => Math.min(Math.max(from + SPEED * heading, 0), SIZE);

class Match extends Room {
  maxClients = 8;
  state = new State();

  onCreate() {
    this.onMessage("Steer", ({ userData: me }, [x, y]) => {
      me.headingX = Math.sign(x);
      me.headingY = Math.sign(y);
      me.inputs += 1;
    });
    this.onMessage("Confirm", (client, [inputs]) => {
      if (inputs === client.userData.inputs) client.send("Confirmed");
      else client.error(400, "That does not fit this match.");
    });
    this.setSimulationInterval(() => this.tick(), 50);
    // Each tick sends its own changes, so none waits for a second timer.
    this.patchRate = null;
  }

  onJoin(client) {
    const number = this.state.players.size;
    const player = new Player({ x: 125 + 250 * (number % 4), y: 250 + 500 * Math.floor(number / 4) });
    const secret = new Secret({ energy: 0 });
    this.state.players.set(String(number), player);
    this.state.secrets.set(String(number), secret);
    client.userData = { player, secret, headingX: 0, headingY: 0, inputs: 0 };
    client.view = new StateView();
    client.view.add(player);
    client.view.add(secret);
  }

  tick() {
    for (const { userData: me } of this.clients) {
      me.player.x = step(me.player.x, me.headingX);
      me.player.y = step(me.player.y, me.headingY);
      me.secret.energy = (me.secret.energy + 1) % 100;
    }
    for (const { userData: me, view } of this.clients) {
      for (const { userData: other } of this.clients) {
        const sees = (other.player.x - me.player.x) ** 2 + (other.player.y - me.player.y) ** 2 <= SIGHT ** 2;
        if (sees === view.has(other.player)) continue;
        if (sees) view.add(other.player);
        else view.remove(other.player);
      }
    }
    this.broadcastPatch();
  }
}

const port = Number(process.argv[2]);
const server = new Server({ transport: new BunWebSockets({ perMessageDeflate: false }), greet: false });
server.define("arena", Match);
await server.listen(port, "127.0.0.1");
console.log(`listening on http://127.0.0.1:${port}`);
