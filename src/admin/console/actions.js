// What an operator can do. Each action asks first, and both its question and its result name
// whom it is about.

import { withQuery } from "./address.js";
import { path, reasonOf, request } from "./api.js";
import { byId, draw, element } from "./dom.js";
import { refresh } from "./feeds.js";
import { button, notice, row } from "./widgets.js";
import { clock, counted, sentence } from "./words.js";

/** @import { Tone } from "./widgets.js" */

const OUTCOME_LASTS_MS = 12_000;
const OTHER = "other";
const DURATIONS = {
  "1h": "1 hour",
  "1d": "1 day",
  "7d": "7 days",
  "30d": "30 days",
  "": "Until lifted",
  [OTHER]: "Other…",
};

const DENIALS = {
  user: {
    verb: "Ban",
    done: "banned",
    noun: "ban",
    usual: "1d",
    field: "User to ban",
    effect: "They are logged out at once, and their logins are refused.",
    target: (/** @type {string} */ id) => path("users", id, "ban"),
  },
  token: {
    verb: "Revoke",
    done: "revoked",
    noun: "revocation",
    usual: "",
    field: "Token id (jti)",
    effect: "Its connections are logged out at once, and it is refused. Choose a time that outlasts the token.",
    target: (/** @type {string} */ id) => path("tokens", id, "revocation"),
  },
};

const dialog = byId("dialog", HTMLDialogElement);
const outcome = byId("outcome", HTMLElement);
let outcomeTimer = 0;

/** @param {string} user */
export function kick(user) {
  ask(`Kick user ${user}?`, "They are logged out of every hub, and may log in again.", "Kick", [], async () => {
    const { disconnected } = await request("POST", path("users", user, "kick"));
    return disconnected ? `Kicked user ${user}. ${told(disconnected)}` : `User ${user} is not connected.`;
  });
}

/**
 * Bans a user or revokes a token.
 * @param {"user" | "token"} kind
 * @param {string} [known] Without it, the dialog asks for the id.
 */
export function deny(kind, known) {
  const { verb, done, noun, usual, field, effect, target } = DENIALS[kind];
  const typed = textField({ required: true });
  const duration = durationField(usual);
  const question = known === undefined ? `${verb} a ${kind}` : `${verb} ${kind} ${known}?`;
  const fields = [...(known === undefined ? [element("label", {}, field, typed)] : []), ...duration.fields];
  ask(question, effect, verb, fields, async () => {
    const id = known ?? typed.value.trim();
    const answer = await request("PUT", withQuery(target(id), { duration: duration.value() }));
    const earlier = answer.replaced ? ` This replaces a ${noun} that lasted ${lasting(answer.replaced)}.` : "";
    return `${sentence(`${kind} ${id} is ${done} ${lasting(answer)}`)}${earlier} ${told(answer.disconnected)}`;
  });
}

/**
 * @param {"user" | "token"} kind
 * @param {string} id
 */
export function lift(kind, id) {
  const { done, noun, target } = DENIALS[kind];
  ask(`Lift the ${noun} of ${kind} ${id}?`, "Logins are accepted again at once.", "Lift", [], async () => {
    const { lifted } = await request("DELETE", target(id));
    return lifted ? `Lifted the ${noun} of ${kind} ${id}.` : sentence(`${kind} ${id} was not ${done}`);
  });
}

/** @param {string} node */
export function drain(node) {
  const effect = "It refuses new users, lets plays and rooms finish, and then exits. A drain cannot be called off.";
  ask(`Drain node ${node}?`, effect, "Drain", [], async () => {
    await request("POST", path("nodes", node, "drain"));
    return `Node ${node} has begun its drain.`;
  });
}

/** Closes the dialog and clears the last outcome, for when the operator leaves a page. */
export function dismiss() {
  dialog.close();
  draw(outcome);
}

/** @type {(restriction: { until: string | null }) => string} */
const lasting = ({ until }) => `until ${until ? clock(until) : "lifted"}`;

/** @type {(count: number) => string} */
const told = (count) => (count ? `Told ${counted(count, "connection")} to log out.` : "");

/** @type {(properties: Partial<HTMLInputElement>) => HTMLInputElement} */
const textField = (properties) => element("input", { pattern: ".*\\S.*", autocapitalize: "off", ...properties });

/** @param {string} usual */
function durationField(usual) {
  const options = Object.entries(DURATIONS).map(([value, text]) =>
    element("option", { value, defaultSelected: value === usual }, text),
  );
  const choice = element("select", {}, ...options);
  const typed = textField({ placeholder: "90m, 12h, 2w" });
  const other = element("label", { hidden: true }, "How long", typed);
  choice.onchange = () => {
    typed.required = choice.value === OTHER;
    typed.disabled = other.hidden = !typed.required;
  };
  return {
    fields: [element("label", {}, "Duration", choice), other],
    value: () => (choice.value === OTHER ? typed.value.trim() : choice.value),
  };
}

/**
 * Opens the dialog. A failure is shown in it, so that the operator can correct a field or try again.
 * @param {string} question
 * @param {string} effect
 * @param {string} verb
 * @param {HTMLElement[]} fields
 * @param {() => Promise<string>} act Gives the outcome in words.
 */
function ask(question, effect, verb, fields, act) {
  const problem = element("div", { role: "alert" });
  const confirm = element("button", { className: "primary" }, verb);
  const form = element(
    "form",
    {},
    element("h2", { id: "question" }, question),
    element("p", { className: "muted" }, effect),
    ...fields,
    problem,
    row(button("Cancel", () => dialog.close()), confirm),
  );
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (confirm.ariaDisabled) return;
    // Unlike `disabled`, this lets the button keep the focus.
    [confirm.ariaDisabled, confirm.textContent] = ["true", "Working…"];
    const isOnShow = () => dialog.open && form.isConnected;
    try {
      report("good", await act());
      if (isOnShow()) dialog.close();
    } catch (error) {
      if (isOnShow()) draw(problem, notice("bad", sentence(reasonOf(error))));
      else report("bad", `“${question}” failed: ${reasonOf(error)}.`);
    }
    [confirm.ariaDisabled, confirm.textContent] = [null, verb];
    refresh();
  };
  dialog.replaceChildren(form);
  dialog.showModal();
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
function report(tone, text) {
  draw(outcome, notice(tone, text));
  clearTimeout(outcomeTimer);
  if (tone === "good") outcomeTimer = setTimeout(() => draw(outcome), OUTCOME_LASTS_MS);
}
