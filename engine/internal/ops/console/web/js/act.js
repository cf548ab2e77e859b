// Asks before a change to the broker, makes it, and says how it went.

import { ApiError } from "./api.js";
import { may } from "./caller.js";
import { h, patch } from "./dom.js";
import { button, name } from "./widgets.js";

// teller returns a function that shows a message of some level in an element.
export const teller = (element) => (level, ...content) => {
  element.className = `message ${level}`;
  patch(element, content);
};

export const tell = teller(document.getElementById("notice"));

// failure is the words for a change that has not been confirmed.
export const failure = (error) => [error.message, error.status === 0 && " The change may or may not have been made."];

export const closeDialog = (answer) => document.querySelector("dialog[open]")?.close(answer);

// showDialog resolves to what closeDialog is given, or to "" if it is dismissed.
export function showDialog(title, ...content) {
  const dialog = h("dialog", { "aria-labelledby": "question" }, h("div", { class: "stack" }, h("h2", { id: "question" }, title), content));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}

// A dialog starts with the focus on Cancel, so that a second Enter changes nothing.
export const cancelButton = () => h("button", { type: "button", autofocus: true, onclick: () => closeDialog() }, "Cancel");

async function confirmed({ verb, question, subject, consequence }, extent) {
  const answer = await showDialog(question,
    h("p", {}, name(subject)),
    extent,
    h("p", { class: "muted" }, consequence),
    h("div", { class: "row" }, cancelButton(), button(verb, () => closeDialog("yes"), "danger")));
  return answer === "yes";
}

// perform returns whether the action went as far as its run.
async function perform(action, source, report) {
  let begun = false;
  try {
    const extent = await action.dryRun?.();
    if (!source.isConnected || document.querySelector("dialog[open]")) return false; // the operator has gone on
    if (extent?.none) report("note", extent.none);
    else begun = !action.question || (await confirmed(action, extent?.content));
    if (!begun) return false;
    report("");
    report("ok", await action.run());
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    report("problem", begun ? failure(error) : error.message);
  }
  return begun;
}

// actionButton is nothing for a token below the role operate. It calls then after the
// action, whether that worked or not. An action has:
//   verb, and run, which resolves to the words for what it has done;
//   question, subject and consequence, unless it is harmless;
//   dryRun, optionally, which resolves to {content} for the question, or to the words {none}.
export function actionButton(action, then, report = tell) {
  return may("operate") && button(action.verb, async (event) => {
    if (await perform(action, event.currentTarget, report)) then();
  }, action.question && "danger");
}
