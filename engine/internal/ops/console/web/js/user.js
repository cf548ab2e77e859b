// One stored user's page.

import { actionButton } from "./act.js";
import { call, callAccount, orAbsent, sendSlow } from "./api.js";
import { ban, banTable } from "./bans.js";
import { h, patch } from "./dom.js";
import { counted } from "./format.js";
import { changeForm, fieldRow, formButton, typed } from "./forms.js";
import { live, once } from "./live.js";
import { pageSize, sessionTable } from "./sessions.js";
import { allRoleNames, bindingField, disconnected, passwordFields, rolesField } from "./user-fields.js";
import { roleLinks, userState } from "./users.js";
import { badge, card, empty, facts, name, partOf, sample } from "./widgets.js";

const change = (user, fields) => callAccount("PUT", "users", user, { mode: "change" }, fields);

const disable = (user) => ({
  verb: "Disable", question: "Disable this user?", subject: user,
  consequence: "Its connections are closed, and new ones refused. Its sessions go on queueing, so enabling it again loses nothing.",
  run: async () => ["Disabled the user", disconnected(await change(user, { disabled: true }))],
});

const enable = (user) => ({ verb: "Enable", run: async () => ["Enabled the user", disconnected(await change(user, { disabled: false }))] });

const kick = (user) => ({
  verb: "Kick", question: "Close all of this user's connections?", subject: user,
  consequence: "It is as if they had been lost. The clients can connect again.",
  run: async () => `Closed ${counted((await call("POST", "/kick", { user })).disconnected, "connection")}.`,
});

const remove = (user) => ({
  verb: "Delete", question: "Delete this user?", subject: user,
  consequence: "Its password, roles and binding are lost for good. Its sessions stay until they expire or are deleted.",
  async run() {
    const done = await callAccount("DELETE", "users", user);
    return ["Deleted the user", disconnected(done), done.in_password_file && " A password file has the name too, so it can still log in."];
  },
});

const sessionsAndMessages = (deletion) => `${counted(deletion.sessions, "session")}, with ${counted(deletion.messages, "message")}`;

const removeSessions = (user) => ({
  verb: "Delete sessions", question: "Delete all of this user's sessions?", subject: user,
  consequence: "Their subscriptions and messages are lost for good, and their connections are closed.",
  async dryRun() {
    const found = await sendSlow("DELETE", "/sessions", { user, dry_run: true });
    if (found.sessions === 0) return { none: "The user has no session." };
    return { content: [h("p", {}, `It has ${sessionsAndMessages(found)}.`), sample(found.client_ids, found.sessions)] };
  },
  run: async () => `Deleted ${sessionsAndMessages(await sendSlow("DELETE", "/sessions", { user }))}.`,
});

// editForm sends only what has been edited, so that it undoes nobody's change to the rest.
function editForm(user, roleNames, then) {
  const login = passwordFields({ keep: "As it is", password: "With a new password", hash: "With a new hash", none: "Without a password" });
  const [binding, roles] = [bindingField(user.client_id), rolesField(roleNames, user.roles ?? [])];
  const read = () => ({ roles: roles.chosen(), client_id: typed(binding.control) });
  let saved = read();
  async function run() {
    const now = read();
    const edited = Object.entries(now).filter(([key, value]) => JSON.stringify(value) !== JSON.stringify(saved[key]));
    if (edited.length === 0 && !login.change()) return "Nothing has been changed.";
    const done = await change(user.name, { ...Object.fromEntries(edited), ...login.change() });
    saved = now;
    login.clear();
    then();
    return ["Saved the user", disconnected(done)];
  }
  return changeForm({ verb: "Save", run }, fieldRow(binding.element, login.elements), roles.element);
}

function summary(user) {
  return card("User", facts([
    ["Roles", roleLinks(user)],
    ["Client ids", user.client_id ? name(user.client_id) : "any"],
    ["Password", user.has_password ? "set" : "none"],
  ]));
}

export function userPage({ name: id }, signal) {
  if (!id) return { title: "User", content: empty("The address names no user.") };
  const state = h("span", { class: "row" });
  const actions = h("div", { class: "row" });
  const about = h("div", { class: "stack" });
  const editor = h("div", { class: "stack" });
  const refresh = () => view.refresh();
  const offer = (action) => actionButton(action, refresh);

  const view = live(signal, 5000, async () => {
    const [user, { sessions, total }, { bans }] = await Promise.all([
      callAccount("GET", "users", id).catch((error) => (error.status === 409 ? undefined : orAbsent(error))), // 409: the broker stores none
      call("GET", "/sessions", { user: id, sort: "id", limit: pageSize }),
      call("GET", "/bans", { user: id }),
    ]);
    patch(state, user ? userState(user) : badge("not stored"), bans.length > 0 && badge("banned", "problem"));
    patch(actions,
      user && offer(user.disabled ? enable(id) : disable(id)), total > 0 && offer(kick(id)), formButton(ban({ user: id }), refresh),
      total > 0 && offer(removeSessions(id)), user && offer(remove(id)));
    patch(about, user ? summary(user) : empty("No stored user has this name."));
    if (!user) editor.replaceChildren();
    else if (!editor.firstChild) editor.append(card("Change", once(signal, async () => editForm(user, await allRoleNames(), refresh))));
    return [
      bans.length > 0 && card("Bans", banTable(bans, "", refresh)),
      card("Sessions", sessionTable(sessions, "It has no session.", "id"), partOf(sessions.length, total)),
    ];
  });
  return { title: id, content: [h("div", { class: "row spread" }, h("div", { class: "row" }, h("h1", {}, name(id)), state), actions), about, editor, view.element] };
}
