// The named admin tokens.

import { actionButton } from "./act.js";
import { call, send } from "./api.js";
import { caller, tokenRoles } from "./caller.js";
import { h } from "./dom.js";
import { changeForm, field, fieldRow, input, select } from "./forms.js";
import { live } from "./live.js";
import { badge, button, card, moment, muted, name, table } from "./widgets.js";

const remove = (token) => ({
  verb: "Delete", question: "Delete this token?", subject: token.name,
  consequence: token.name === caller.name ? "It is the one that you are using, so you are logged out." : "Whoever uses it is refused from now on.",
  async run() {
    await call("DELETE", `/tokens/${encodeURIComponent(token.name)}`);
    return "Deleted the token.";
  },
});

// secretBox is the only place that has a new token's secret.
function secretBox(issued) {
  const secret = h("pre", { class: "secret" }, issued.token);
  const outcome = h("span", { role: "status" });
  async function copy() {
    getSelection().selectAllChildren(secret);
    try {
      await navigator.clipboard.writeText(issued.token);
      outcome.textContent = "Copied.";
    } catch { // a page that came over plain HTTP from another machine has no clipboard
      outcome.textContent = "It is selected: copy it with the keyboard.";
    }
  }
  const box = card(`The token ${issued.name}`,
    h("p", { class: "message unknown" }, "Copy it now. The broker keeps only its hash, and cannot show it again."),
    secret,
    h("div", { class: "row" }, button("Copy", copy), button("Done", () => box.remove()), outcome));
  return box;
}

export function tokensPage(_, signal) {
  const list = live(signal, 5000, async () => table([
    { title: "Name", cell: (t) => [name(t.name), t.name === caller.name && [" ", badge("yours")]] },
    { title: "Role", cell: (t) => t.role },
    { title: "Made", minor: true, cell: (t) => [moment(t.created_at), t.created_by && muted(` by ${t.created_by}`)] },
    { title: "Action", number: true, cell: (t) => actionButton(remove(t), () => list.refresh()) },
  ], (await call("GET", "/tokens")).tokens, "There is no token but admin.token.", (t) => t.name));

  const tokenName = input("name", { required: true, placeholder: "A person or a program" });
  const role = select("role", Object.fromEntries(Object.entries(tokenRoles).map(([key, rights]) => [key, `${key}: ${rights}`])));
  const adding = card("Add a token", changeForm({
    verb: "Add",
    async run() {
      const issued = await send("POST", "/tokens", {}, { name: tokenName.value.trim(), role: role.value });
      if (signal.aborted) return ["Added ", name(issued.name), ", but its page was left before its secret came. Delete it, and add it again."];
      tokenName.value = "";
      adding.after(secretBox(issued));
      list.refresh();
      return ["Added ", name(issued.name), "."];
    },
  }, fieldRow(field("Name", tokenName), field("Role", role))));
  return { title: "Tokens", content: [h("h1", {}, "Admin tokens"), adding, card("Tokens", list.element)] };
}
