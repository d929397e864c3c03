// A stand-in for osu-web's interop routes. It checks signatures, and writes new rooms to the database.

import { createHmac } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import { Inbox } from "./inbox.js";

/** The one user who may make ranked rooms. */
const BOT = 3;

class Interop {
  secret = "the interop secret";
  /** Every request with a good signature, as `{ method, route, body }`. */
  requests = new Inbox("osu-web");
  /** Each room's chat members, by room id. */
  chats = new Map();
  /** A function of the request that may answer `[status, body]` in osu-web's place, or stall. */
  intercept;
  #web;

  constructor(web) {
    this.#web = web;
  }

  async answer(request) {
    const url = new URL(request.url, `http://${request.headers.host}`);
    const fault = this.#signatureFault(url, request.headers["x-lio-signature"]);
    if (fault) return [403, { error: `${fault} (${url})` }];

    const sent = await text(request);
    if (request.headers.accept !== "application/json") return [406];
    if (sent && request.headers["content-type"] !== "application/json") return [415];
    const call = { method: request.method, route: url.pathname, body: sent ? JSON.parse(sent) : undefined };
    // The server's probe of its health.
    if (call.route.endsWith("/rooms/0/users/0")) return [404, { error: null }];
    this.requests.push(call);
    return (await this.intercept?.(call)) ?? this.#route(call);
  }

  #signatureFault(url, signature) {
    const timestamp = url.searchParams.get("timestamp");
    if (!timestamp) return "missing_timestamp";
    if (Math.abs(timestamp - Date.now() / 1000) > 300) return "expired_signature";
    if (!signature) return "missing_signature";
    if (signature !== createHmac("sha1", this.secret).update(url.href).digest("hex")) return "invalid_signature";
  }

  async #route({ method, route, body }) {
    if (method === "POST" && route === "/_lio/multiplayer/rooms") return this.#create(body);
    const [, id, user] = route.match(/^\/_lio\/multiplayer\/rooms\/(\d+)\/users\/(\d+)$/)?.map(Number) ?? [];
    const [room] = await this.#web.sql("SELECT password FROM multiplayer_rooms WHERE id = ?", [id ?? 0]);
    if (!room) return [404, { error: null }];
    if (method === "PUT" && room.password && room.password !== body.password) return [403, { error: null }];
    this.chats.get(id)[method === "PUT" ? "add" : "delete"](user);
    return [204];
  }

  async #create({ playlist, tournament_mode, ...room }) {
    const web = this.#web;
    const listed = "SELECT id FROM multiplayer_rooms WHERE user_id = ? AND (ends_at IS NULL OR ends_at > NOW())";
    const isRanked = room.type === "ranked_play";
    if (isRanked && room.user_id !== BOT) return [422, { error: null }];
    if (!isRanked && (await web.sql(listed, [room.user_id])).length >= (tournament_mode ? 4 : 1)) {
      return [422, { error: "number of simultaneously active rooms reached" }];
    }
    if (playlist.length !== (isRanked ? 0 : 1)) {
      return [422, { error: "realtime room must have exactly one playlist item" }];
    }
    if (typeof tournament_mode !== "boolean") return [422, { error: null }];

    const id = await web.insert("multiplayer_rooms", { ...room, ends_at: new Date(Date.now() + 30_000) });
    await web.sql("UPDATE multiplayer_rooms SET channel_id = id + 500 WHERE id = ?", [id]);
    this.chats.set(id, new Set([room.user_id]));
    const [item] = playlist;
    if (!item) return [200, id];
    const stored = (mods) => JSON.stringify(mods.map((mod) => ({ settings: {}, ...mod })));
    const mods = { required_mods: stored(item.required_mods), allowed_mods: stored(item.allowed_mods) };
    await web.insert("multiplayer_playlist_items", { ...item, ...mods, room_id: id, owner_id: room.user_id });
    return [200, id];
  }
}

export async function startInterop(t, web) {
  const interop = new Interop(web);
  const server = createServer(async (request, response) => {
    const [status, body] = await interop.answer(request).catch((error) => [500, { error: error.message }]);
    response.writeHead(status).end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  interop.url = `http://127.0.0.1:${server.address().port}`;
  return interop;
}
