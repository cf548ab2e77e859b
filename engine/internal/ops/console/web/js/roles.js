// The list of roles, and the pages that add and change one.

import { actionButton } from "./act.js";
import { call, callAccount, orAbsent } from "./api.js";
import { h, patch } from "./dom.js";
import { count, counted } from "./format.js";
import { changeForm, field, input, InputError, select, typed } from "./forms.js";
import { live, once } from "./live.js";
import { address, go } from "./route.js";
import { pageSize } from "./sessions.js";
import { badge, button, buttonLink, card, cursorPager, empty, form, heading, link, muted, name, table, textField } from "./widgets.js";

const accesses = { read: "read", write: "write", readwrite: "readwrite", deny: "deny" };
const shownRules = 5;

const roleLink = (role) => link(address("role", { name: role }), name(role));
const holders = (role, text) => link(address("users", { role: role.name }), text);
const fetchRole = (role) => callAccount("GET", "roles", role).catch(orAbsent);

function ruleList(rules, most) {
  if (rules.length === 0) return muted("none");
  return [
    rules.slice(0, most).map((rule) => h("div", { class: "access" }, badge(rule.access, rule.access === "deny" ? "problem" : ""), name(rule.filter))),
    rules.length > most && muted(`and ${count(rules.length - most)} more`),
  ];
}

export function rolesPage(parameters, signal) {
  const { search, after } = parameters;
  const list = live(signal, 10_000, async () => {
    const page = await call("GET", "/roles", { search, after, limit: pageSize });
    let none = search ? "No role matches." : "There is no role yet.";
    if (page.total > 0) none = "There are no more roles.";
    return [
      table([
        { title: "Role", sorted: "ascending", cell: (role) => roleLink(role.name) },
        { title: "Rules", cell: (role) => ruleList(role.rules, shownRules) },
        { title: "Users", number: true, cell: (role) => holders(role, count(role.users)) },
      ], page.roles, none, (role) => role.name),
      cursorPager("roles", parameters, page, counted(page.total, "role")),
    ];
  });
  const controls = form("Search", (values) => go("roles", values), textField("search", "Name", search, "Part of a name"));
  return { title: "Roles", content: [heading("Roles", buttonLink(address("add-role"), "Add a role")), h("div", { class: "card" }, controls, list.element)] };
}

// rulesField has a row for each rule. Its controls are named as the API's errors name them.
function rulesField(rules) {
  const rows = h("div", { class: "stack rules" });
  const controls = () => [...rows.children].map((row) => row.children);
  const renumber = () => controls().forEach(([access, filter], i) => {
    Object.assign(access, { name: `rules[${i}].access`, ariaLabel: `Access of rule ${i + 1}` });
    Object.assign(filter, { name: `rules[${i}].filter`, ariaLabel: `Filter of rule ${i + 1}` });
  });
  const more = button("Add a rule", () => {
    rows.append(ruleRow({}));
    renumber();
    rows.lastChild.querySelector("input").focus();
  });

  function ruleRow({ access, filter }) {
    const row = h("div", {}, select("", accesses, access), input("", { value: filter, required: true, placeholder: "Such as fleet/%u/#" }),
      button("Remove", () => {
        row.remove();
        renumber();
        more.focus();
      }));
    return row;
  }

  rows.append(...rules.map(ruleRow));
  renumber();
  return {
    more,
    elements: [
      h("p", { class: "muted" }, "A user may do what any of its roles grants, unless any of them denies it. In a filter, %u is the user and %c the client id."),
      rows,
    ],
    rules: () => controls().map(([access, filter]) => ({ access: access.value, filter: typed(filter) })),
  };
}

// addForm looks first, since the API would replace a role of the same name.
function addForm() {
  const role = input("name", { required: true });
  const { elements, more, rules } = rulesField([{}]);
  async function run() {
    const [added, body] = [role.value, { rules: rules() }];
    if (await fetchRole(added)) throw new InputError("name: a role has this name already.");
    await callAccount("PUT", "roles", added, {}, body);
    role.value = "";
    return ["Added ", roleLink(added), "."];
  }
  return changeForm({ verb: "Add", run, otherButton: more }, field("Name", role), elements);
}

export function addRolePage(_, signal) {
  const body = once(signal, async () => {
    await call("GET", "/roles", { limit: 1 }); // fails if the broker keeps no roles
    return addForm();
  });
  return { title: "Add a role", content: [heading("Add a role"), h("div", { class: "card" }, body)] };
}

// editForm replaces all the rules, so it warns once if they are no longer those that it began with.
function editForm(role, then) {
  const { elements, more, rules } = rulesField(role.rules);
  let known = JSON.stringify(role.rules);
  async function run() {
    const [expected, body] = [known, { rules: rules() }];
    known = JSON.stringify((await fetchRole(role.name))?.rules);
    if (known !== expected) {
      then();
      throw new InputError("The role has been changed elsewhere since this page was opened. Save again to replace the rules in force.");
    }
    const done = await callAccount("PUT", "roles", role.name, {}, body);
    known = JSON.stringify(done.rules);
    then();
    return `Saved ${counted(done.rules.length, "rule")}, and applied the role to ${counted(done.sessions, "session")}.`;
  }
  return changeForm({ verb: "Save", run, otherButton: more }, elements);
}

const remove = (role) => ({
  verb: "Delete", question: "Delete this role?", subject: role.name,
  consequence: `It is held by ${counted(role.users, "stored user")}. Its holders lose its grants and its denials at once, and hold it again if it is added again.`,
  async run() {
    await callAccount("DELETE", "roles", role.name);
    return "Deleted the role.";
  },
});

export function rolePage({ name: id }, signal) {
  if (!id) return { title: "Role", content: empty("The address names no role.") };
  const actions = h("div", { class: "row" });
  const editor = h("div", { class: "stack" });
  const removed = async () => {
    await view.refresh();
    if (!actions.firstChild) editor.replaceChildren();
  };
  const view = live(signal, 5000, async () => {
    const role = await fetchRole(id);
    patch(actions, role && actionButton(remove(role), removed));
    if (!role) return empty("No role has this name.");
    if (!editor.firstChild) editor.append(card("Change", editForm(role, () => view.refresh())));
    return card("In force", h("div", {}, ruleList(role.rules, Infinity)), h("p", {}, "Held by ", holders(role, counted(role.users, "stored user"))));
  });
  return { title: id, content: [h("div", { class: "row spread" }, h("h1", {}, name(id)), actions), view.element, editor] };
}
