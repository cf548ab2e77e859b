// The fields that adding, changing and importing users have in common.

import { call } from "./api.js";
import { h } from "./dom.js";
import { counted } from "./format.js";
import { field, input, select } from "./forms.js";
import { address } from "./route.js";
import { link, muted, name } from "./widgets.js";

const schemes = ["pbkdf2", "bcrypt", "argon2id", "scram-sha-256"];
const rolesInARequest = 1000;

export const disconnected = (effect) => (effect.disconnected > 0 ? `, and closed ${counted(effect.disconnected, "connection")}.` : ".");

export async function allRoleNames() {
  const names = [];
  let after;
  do {
    const page = await call("GET", "/roles", { after, limit: rolesInARequest });
    names.push(...page.roles.map((role) => role.name));
    after = page.next_after;
  } while (after);
  return names;
}

// rolesField has a box for each role, and for any that is held but has been deleted.
export function rolesField(existing, held = []) {
  const deleted = held.filter((role) => !existing.includes(role));
  const boxes = [...new Set([...held, ...existing])].map((role) => input("roles", { type: "checkbox", value: role, checked: held.includes(role) }));
  return {
    element: h("fieldset", {}, h("legend", {}, "Roles"), h("div", { class: "choices" },
      boxes.map((box) => h("label", {}, box, name(box.value), deleted.includes(box.value) && muted("deleted"))),
      boxes.length === 0 && muted("There is no role yet, and a user without one may do nothing. ", link(address("add-role"), "Add a role")))),
    chosen: () => boxes.filter((box) => box.checked).map((box) => box.value),
  };
}

export function bindingField(value) {
  const control = input("client_id", { value, placeholder: "Any" });
  return { control, element: field("Client ids", control, "* is any text, and %u the user's name") };
}

export function schemeField() {
  const control = select("scheme", Object.fromEntries(schemes.map((scheme) => [scheme, scheme])));
  return { control, element: field("Hash it with", control) };
}

// offer shows or hides a field. A hidden one is not checked by the browser.
export function offer(label, shown) {
  label.hidden = label.control.disabled = !shown;
}

// passwordFields takes the labels for the ways to log in: keep, password, hash and none.
export function passwordFields(ways) {
  const way = select("login", ways);
  const password = input("password", { type: "password", required: true, autocomplete: "new-password" });
  const hash = input("hash", { required: true, placeholder: "As a password file has it" });
  const [passwordLabel, hashLabel, scheme] = [field("Password", password), field("Hash", hash), schemeField()];
  const arrange = () => {
    offer(passwordLabel, way.value === "password");
    offer(scheme.element, way.value === "password");
    offer(hashLabel, way.value === "hash");
  };
  way.onchange = arrange;
  arrange();
  return {
    elements: [field("Login", way), passwordLabel, hashLabel, scheme.element],
    change: () => ({ password: { password: password.value, scheme: scheme.control.value }, hash: { hash: hash.value.trim() || hash.value }, none: { hash: "" } })[way.value],
    clear() {
      password.value = hash.value = "";
      if (ways.keep) way.value = "keep";
      arrange();
    },
  };
}
