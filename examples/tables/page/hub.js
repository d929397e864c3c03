// As much of a SignalR client as this page needs. A real game would use @microsoft/signalr.

const END = "\x1e";
const [INVOCATION, COMPLETION, PING, CLOSE] = [1, 3, 6, 7];
const PING_MS = 10_000;
const RETRY_MS = 1000;

/** A connection that comes back by itself, until the server says not to. */
export class Hub {
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {Map<string, PromiseWithResolvers<any>>} */
  #calls = new Map();
  #lastCall = 0;

  /**
   * @param {string} path
   * @param {() => Promise<string>} fetchToken Called for each attempt.
   * @param {string} instance Every reconnect sends the same id, which is how it gets a held seat back.
   * @param {Record<string, (...values: any[]) => void>} on The events, `connected()`, and
   *   `closed(reason, willRetry)`.
   */
  constructor(path, fetchToken, instance, on) {
    this.path = path;
    this.fetchToken = fetchToken;
    this.instance = instance;
    this.on = on;
    setInterval(() => this.#send({ type: PING }), PING_MS);
    this.#connect();
  }

  /** @param {string} target @param {unknown[]} values @returns {Promise<any>} */
  call(target, ...values) {
    const [invocationId, call] = [String(++this.#lastCall), Promise.withResolvers()];
    if (this.#send({ type: INVOCATION, invocationId, target, arguments: values })) {
      this.#calls.set(invocationId, call);
    } else {
      call.reject(new Error("Not connected."));
    }
    return call.promise;
  }

  async #connect() {
    const token = await this.fetchToken().catch(() => null);
    if (!token) return this.#closed("", true);
    // A browser hides a websocket's HTTP status, so only the negotiate can tell of a refusal.
    const headers = { Authorization: `Bearer ${token}` };
    const answer = await fetch(`${this.path}/negotiate`, { method: "POST", headers }).catch(() => null);
    if (!answer?.ok) return this.#closed((await answer?.text()) ?? "", !answer || answer.status >= 500);

    const { connectionId: id } = await answer.json();
    const query = new URLSearchParams({ id, access_token: token, client_session_id: this.instance });
    const socket = (this.#socket = new WebSocket(`${this.path}?${query}`));
    let end = { error: "", allowReconnect: true };
    socket.onopen = () => this.#send({ protocol: "json", version: 1 });
    socket.onclose = () => this.#closed(end.error, end.allowReconnect);
    socket.onmessage = ({ data }) => {
      for (const text of data.split(END).slice(0, -1)) {
        const message = JSON.parse(text);
        if (message.type === INVOCATION) this.on[message.target]?.(...message.arguments);
        else if (message.type === COMPLETION) this.#complete(message);
        else if (message.type === CLOSE || message.error) end = message;
        else if (!message.type) this.on.connected();
      }
    };
  }

  /** @param {{ invocationId: string, result?: unknown, error?: string }} completion */
  #complete({ invocationId, result, error }) {
    const call = this.#calls.get(invocationId);
    this.#calls.delete(invocationId);
    if (error) call?.reject(new Error(error.replace(/^.*?Exception: /, "")));
    else call?.resolve(result);
  }

  /** @param {string} reason @param {boolean} willRetry */
  #closed(reason, willRetry) {
    for (const call of this.#calls.values()) call.reject(new Error("Not connected."));
    this.#calls.clear();
    this.on.closed(reason?.replace("Connection closed with an error. ", ""), willRetry);
    if (willRetry) setTimeout(() => this.#connect(), RETRY_MS);
  }

  /** Gives whether the socket was open. @param {object} message */
  #send(message) {
    if (this.#socket?.readyState !== WebSocket.OPEN) return false;
    this.#socket.send(JSON.stringify(message) + END);
    return true;
  }
}
