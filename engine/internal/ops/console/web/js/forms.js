// Forms that change the broker. None may be in a live part of a page, since a refresh
// would undo what has been typed.

import { cancelButton, failure, showDialog, tell, teller } from "./act.js";
import { ApiError } from "./api.js";
import { may } from "./caller.js";
import { h } from "./dom.js";
import { button } from "./widgets.js";

// An InputError is the console's own objection. Like the API's, it starts with the field's name.
export class InputError extends Error {}

const verbatim = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

// A control has the API's name for its field, so that an error can point at it.
export const input = (name, attributes = {}) => h("input", { name, ...verbatim, ...attributes });
export const textArea = (name, attributes = {}) => h("textarea", { name, ...verbatim, ...attributes });

// select takes {value: label}.
export function select(name, choices, chosen) {
  return h("select", { name }, Object.entries(choices).map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
}

export const field = (label, control, hint) => h("label", {}, label, control, hint && h("small", {}, hint));
export const fieldRow = (...fields) => h("div", { class: "fields" }, fields);

// typed is an input's text. An input drops line breaks, so one that has not been edited
// gives the text that it began with.
export function typed(control) {
  return control.value === control.defaultValue.replace(/[\r\n]/g, "") ? control.defaultValue : control.value;
}

function pointAt(form, error) {
  const control = [...form.elements].find((candidate) => candidate.name && error.message.startsWith(`${candidate.name}:`));
  control?.setAttribute("aria-invalid", "true");
  control?.focus();
}

// changeForm calls run, which resolves to the words for what it has done. It shows those
// or the error above its button, and itself clears no field.
export function changeForm({ verb, run, otherButton }, ...fields) {
  const message = h("p", { class: "message", role: "status" });
  const submit = h("button", { class: "primary" }, verb);
  const form = h("form", { class: "stack change", onsubmit }, fields, message, h("div", { class: "row" }, submit, otherButton));
  // An answer that comes after the form has gone is still told.
  const report = (...outcome) => (form.checkVisibility() ? teller(message) : tell)(...outcome);

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true"; // a disabled button would lose the focus
    for (const control of form.elements) control.removeAttribute("aria-invalid");
    tell("");
    report("note", "Working…");
    try {
      report("ok", await run());
    } catch (error) {
      if (!(error instanceof ApiError || error instanceof InputError)) throw error;
      report("problem", failure(error));
      pointAt(form, error);
    } finally {
      submit.ariaDisabled = null;
    }
  }

  return form;
}

// formButton opens a form in a dialog, which stays until the change is made or given up.
// build returns its {fields, run}. Like actionButton, it is nothing below the role operate.
export function formButton({ verb, question, build }, then) {
  return may("operate") && button(verb, () => {
    const { fields, run } = build();
    const form = changeForm({
      verb,
      otherButton: cancelButton(),
      async run() {
        const words = await run();
        form.closest("dialog").close();
        then();
        return words;
      },
    }, fields);
    showDialog(question, form);
  }, "danger");
}
