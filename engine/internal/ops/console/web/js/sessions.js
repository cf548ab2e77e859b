// The list of sessions.

import { call } from "./api.js";
import { h } from "./dom.js";
import { bytes, count, span } from "./format.js";
import { live } from "./live.js";
import { address, go } from "./route.js";
import { secondsSince } from "./status.js";
import { age, badge, choiceField, form, link, muted, name, pageLink, table, textField } from "./widgets.js";

export const pageSize = 50;
const states = { "": "All", online: "Online", offline: "Offline" };
const orders = { "": "Size", messages: "Messages", oldest: "Oldest message", offline: "Longest offline", id: "Client id" };

export function stateBadge(session) {
  if (session.online) return badge("online", "ok");
  return badge(session.offline_since ? `offline ${span(secondsSince(session.offline_since))}` : "offline");
}

// backlogColumns are those of a session or a group. A narrow window has one of them: the one
// that the list is sorted by. Messages and Size count what is in flight too.
export function backlogColumns(sort) {
  const sorted = (order) => sort === order && "descending";
  return [
    {
      title: "Messages", number: true, minor: sort === "bytes" || sort === "oldest", sorted: sorted("messages"),
      cell: (s) => count(s.queued_messages + s.inflight_messages),
    },
    { title: "Size", number: true, minor: sort !== "bytes", sorted: sorted("bytes"), cell: (s) => bytes(s.queued_bytes + s.inflight_bytes) },
    { title: "Oldest", number: true, minor: sort !== "oldest", sorted: sorted("oldest"), cell: (s) => age(s.oldest_at) },
    { title: "In flight", minor: true, number: true, cell: (s) => count(s.inflight_messages) },
  ];
}

export function sessionTable(sessions, none, sort = "bytes") {
  const sortedBy = (order, direction) => sort === order && direction;
  return table([
    { title: "Client id", sorted: sortedBy("id", "ascending"), cell: (s) => link(address("session", { id: s.client_id }), name(s.client_id)) },
    { title: "State", sorted: sortedBy("offline", "descending"), cell: stateBadge },
    { title: "User", minor: true, cell: (s) => (s.user ? name(s.user) : muted("–")) },
    sessions[0]?.node && { title: "Node", minor: true, cell: (s) => s.node },
    ...backlogColumns(sort),
    { title: "Subscriptions", minor: true, number: true, cell: (s) => count(s.subscription_count) },
  ], sessions, none, (s) => s.client_id);
}

// pager is for a page of the console that shows so many items of a list.
export function pager(page, parameters, shown, { total, next_offset }) {
  const offset = Number(parameters.offset) || 0;
  const to = (start, text) => pageLink(address(page, { ...parameters, offset: start }), text);
  return total > 0 && h("div", { class: "row spread" },
    muted(shown > 0 && `${count(offset + 1)}–${count(offset + shown)} of ${count(total)}`),
    h("nav", { class: "row", "aria-label": "Paging" },
      offset > 0 && to(Math.max(0, Math.min(offset, total) - pageSize), "Previous"),
      next_offset && to(next_offset, "Next")),
  );
}

export function sessionsPage(parameters, signal) {
  const { search, state, sort } = parameters;
  const offset = Number(parameters.offset) || 0;
  const pattern = search && (search.includes("*") ? search : `*${search}*`);
  const list = live(signal, 5000, async () => {
    const page = await call("GET", "/sessions", { client_id: pattern, state, sort, offset, limit: pageSize });
    let none = "No client has a session yet.";
    if (page.total > 0) none = "There are no more sessions.";
    else if (search) none = ["No session matches. ", link(address("session", { id: search }), "Ask what became of ", name(search))];
    else if (state) none = `No session is ${state}.`;
    return [sessionTable(page.sessions, none, sort || undefined), pager("sessions", parameters, page.sessions.length, page)];
  });
  const controls = form("Search", (values) => go("sessions", values),
    textField("search", "Client id", search, "Part of an id, or a pattern such as meter-*"),
    choiceField("state", "State", state, states),
    choiceField("sort", "Sort by", sort, orders));
  return { title: "Sessions", content: [h("h1", {}, "Sessions"), h("div", { class: "card" }, controls, list.element)] };
}
