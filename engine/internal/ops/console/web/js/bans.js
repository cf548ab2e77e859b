// The list of bans, and the forms that make one.

import { actionButton } from "./act.js";
import { call, send } from "./api.js";
import { may } from "./caller.js";
import { h } from "./dom.js";
import { counted } from "./format.js";
import { changeForm, field, fieldRow, input, select, typed } from "./forms.js";
import { live } from "./live.js";
import { address, go } from "./route.js";
import { pager, pageSize } from "./sessions.js";
import { card, form, link, moment, muted, name, table, textField } from "./widgets.js";

const kinds = { client_id: "Client id", user: "User", address: "Address or network" };

const kindOf = (ban) => Object.keys(kinds).find((kind) => ban[kind]);
const targetOf = (ban) => ban[kindOf(ban)];

const lift = (ban) => ({
  verb: "Lift", question: "Lift this ban?", subject: targetOf(ban),
  consequence: "The clients that it keeps out can connect again, unless another ban holds for them.",
  async run() {
    await call("DELETE", `/bans/${encodeURIComponent(ban.id)}`);
    return "Lifted the ban.";
  },
});

// banFields takes what to offer for each kind of ban, if anything.
function banFields(offered = {}) {
  const kind = select("kind", kinds, kindOf(offered));
  const target = input("", { required: true });
  const length = input("for", { placeholder: "No end" });
  const note = input("note");
  const choose = () => {
    target.name = kind.value;
    if (kindOf(offered)) target.value = target.defaultValue = offered[kind.value] ?? "";
  };
  kind.onchange = choose;
  choose();
  return {
    fields: fieldRow(field("By", kind), field("Whom", target), field("For", length, "Such as 90s, 12h or 30d"), field("Note", note, "No client is told it")),
    async run() {
      const made = await send("POST", "/bans", {}, { [kind.value]: typed(target), for: length.value.trim() || undefined, note: note.value });
      target.value = "";
      return ["Banned ", name(targetOf(made)), `, and closed ${counted(made.disconnected, "connection")}.`];
    },
  };
}

// ban is for formButton.
export const ban = (offered) => ({ verb: "Ban", question: "Disconnect and keep out?", build: () => banFields(offered) });

// hostOf returns the IP address of a connection's remote end, if it has one.
export const hostOf = (remote = "") => /^\[?([\da-f.:]+)(?:%.*)?\]?:\d+$/i.exec(remote)?.[1];

export function banTable(bans, none, then) {
  return table([
    { title: "Banned", cell: (b) => (b.client_id ? link(address("session", { id: b.client_id }), name(b.client_id)) : name(targetOf(b))) },
    { title: "By", cell: (b) => kinds[kindOf(b)] },
    { title: "Ends", cell: (b) => (b.expires_at ? moment(b.expires_at) : muted("never")) },
    { title: "Note", minor: true, cell: (b) => (b.note ? h("bdi", { class: "prose" }, b.note) : muted("–")) },
    { title: "Made", minor: true, cell: (b) => [moment(b.created_at), b.created_by && muted(` by ${b.created_by}`)] },
    may("operate") && { title: "Action", number: true, cell: (b) => actionButton(lift(b), then) },
  ], bans, none, (b) => b.id);
}

function addCard(then) {
  const { fields, run } = banFields();
  return card("Add a ban", changeForm({ verb: "Ban", run: () => run().finally(then) }, fields));
}

export function bansPage(parameters, signal) {
  const { client_id, user, address: host } = parameters;
  const list = live(signal, 5000, async () => {
    const page = await call("GET", "/bans", { client_id, user, address: host, offset: Number(parameters.offset) || 0, limit: pageSize });
    let none = client_id || user || host ? "No ban holds for such a client." : "Nobody is banned.";
    if (page.total > 0) none = "There are no more bans.";
    return [banTable(page.bans, none, () => list.refresh()), pager("bans", parameters, page.bans.length, page)];
  });
  const controls = form("Search", (values) => go("bans", values),
    textField("client_id", "Client id", client_id, "A whole id"),
    textField("user", "User", user, "A whole name"),
    textField("address", "Address", host, "Such as 192.0.2.7"));
  return { title: "Bans", content: [h("h1", {}, "Bans"), may("operate") && addCard(list.refresh), card("In force", controls, list.element)] };
}
