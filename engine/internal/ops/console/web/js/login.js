// The page that asks for the token.

import { call, token } from "./api.js";
import { h, patch } from "./dom.js";

export function loginPage(complaint, entered) {
  const input = h("input", { id: "token", type: "password", required: true, autocomplete: "off" });
  const message = h("p", { class: "message problem", role: "alert" }, complaint);

  async function onsubmit(event) {
    event.preventDefault();
    const given = input.value.trim();
    patch(message);
    try {
      await call("GET", "/whoami", {}, { bearer: given });
    } catch (error) {
      patch(message, error.message, error.outage && " Try again in a moment.");
      input.select();
      return;
    }
    token.set(given);
    entered();
  }

  return h("form", { class: "card login", onsubmit },
    h("h1", {}, "Log in"),
    h("label", {}, "Admin token", input),
    message,
    h("button", { class: "primary" }, "Log in"),
    h("p", { class: "muted" },
      "The token is the setting ", h("code", {}, "admin.token"), " or, if that is not set, in the file of that name in the data directory:"),
    h("pre", {}, "cat weir-data/admin.token"),
    h("p", { class: "muted" }, "A named one, from ", h("code", {}, "weir ctl tokens add"), ", works too. The token is kept in this tab only, until you log out or close it."),
  );
}
