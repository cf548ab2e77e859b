// The list of stored users, and the page that adds one.

import { call, callAccount } from "./api.js";
import { h } from "./dom.js";
import { counted } from "./format.js";
import { changeForm, field, fieldRow, input } from "./forms.js";
import { live, once } from "./live.js";
import { address, go } from "./route.js";
import { pageSize } from "./sessions.js";
import { allRoleNames, bindingField, disconnected, passwordFields, rolesField } from "./user-fields.js";
import { badge, buttonLink, choiceField, cursorPager, form, heading, link, muted, name, table, textField } from "./widgets.js";

const states = { "": "All", false: "Enabled", true: "Disabled" };

export const userLink = (user) => link(address("user", { name: user }), name(user));
export const userState = (user) => (user.disabled ? badge("disabled", "problem") : badge("enabled", "ok"));
export const roleLinks = (user) => (user.roles?.length > 0
  ? user.roles.map((role, i) => [i > 0 && ", ", link(address("role", { name: role }), name(role))])
  : muted("none"));

const columns = [
  { title: "User", sorted: "ascending", cell: (u) => userLink(u.name) },
  { title: "State", cell: userState },
  { title: "Roles", cell: (u) => h("span", { class: "prose" }, roleLinks(u)) },
  { title: "Client ids", minor: true, cell: (u) => (u.client_id ? name(u.client_id) : muted("any")) },
  { title: "Password", minor: true, cell: (u) => (u.has_password ? "set" : muted("none")) },
];

export function usersPage(parameters, signal) {
  const { search, role, disabled, after } = parameters;
  const list = live(signal, 10_000, async () => {
    const page = await call("GET", "/users", { search, role, disabled, after, limit: pageSize });
    let none = search || role || disabled ? "No user matches." : "No user is stored yet.";
    if (page.total > 0) none = "There are no more users.";
    return [table(columns, page.users, none, (u) => u.name), cursorPager("users", parameters, page, counted(page.total, "user"))];
  });
  const controls = form("Search", (values) => go("users", values),
    textField("search", "Name", search, "Part of a name"),
    textField("role", "Role", role, "The whole name of a role"),
    choiceField("disabled", "State", disabled, states));
  return {
    title: "Users",
    content: [
      heading("Users", buttonLink(address("add-user"), "Add a user"), buttonLink(address("import"), "Import")),
      h("div", { class: "card" }, controls, list.element),
    ],
  };
}

// addForm keeps the roles and the binding for the next user.
function addForm(roleNames) {
  const user = input("name", { required: true });
  const login = passwordFields({ password: "With a password", hash: "With a password's hash", none: "By other means, such as a certificate" });
  const [binding, roles] = [bindingField(), rolesField(roleNames)];
  async function run() {
    const added = user.value;
    const done = await callAccount("PUT", "users", added, { mode: "add" }, { ...login.change(), roles: roles.chosen(), client_id: binding.control.value });
    user.value = "";
    login.clear();
    user.focus();
    return ["Added ", userLink(added), disconnected(done)];
  }
  return changeForm({ verb: "Add", run }, fieldRow(field("Name", user), binding.element), fieldRow(login.elements), roles.element);
}

export function addUserPage(_, signal) {
  return { title: "Add a user", content: [heading("Add a user"), h("div", { class: "card" }, once(signal, async () => addForm(await allRoleNames())))] };
}
