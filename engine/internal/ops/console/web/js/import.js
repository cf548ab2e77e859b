// Imports users from a password file or a JSON list, by the rules of weir ctl users import.
// No error quotes the input, which may have passwords in it.

import { sendSlow } from "./api.js";
import { h } from "./dom.js";
import { count, counted } from "./format.js";
import { changeForm, field, fieldRow, input, InputError, select, textArea } from "./forms.js";
import { once } from "./live.js";
import { allRoleNames, bindingField, disconnected, rolesField, schemeField } from "./user-fields.js";
import { button, heading } from "./widgets.js";

const maxFileBytes = 128 << 20;

async function readFile(file) {
  if (file.size > maxFileBytes) throw new InputError("file: is larger than 128 MiB; import it in parts.");
  const content = new Uint8Array(await file.arrayBuffer().catch(() => {
    throw new InputError("file: cannot be read. If it has changed, choose it again.");
  }));
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[content.subarray(0, 2).join()] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(content);
  } catch {
    throw new InputError("file: is not UTF-8 text, nor UTF-16 with a byte order mark.");
  }
}

function parseList(text, source) {
  let users;
  try {
    users = JSON.parse(text);
  } catch (error) {
    const place = /line \d+ column \d+/.exec(error.message);
    throw new InputError(`${source}: is not a list of users in JSON${place ? `, at ${place[0]}` : ""}.`);
  }
  const wrong = users.findIndex((user) => user?.constructor !== Object);
  if (wrong >= 0) throw new InputError(`${source}: user ${wrong + 1} is not a JSON object.`);
  return users;
}

function parseLines(text, source, plain) {
  return text.split(/\r?\n/).flatMap((line, i) => {
    const [, name, secret] = /^([^:]*):?(.*)$/s.exec(line);
    const user = { name: name.replace(/^[ \t]+|[ \t]+$/g, "") };
    if (line.trim() === "" || user.name.startsWith("#")) return [];
    if (user.name === "" || secret.trim() === "") throw new InputError(`${source}: line ${i + 1} is not NAME:${plain ? "PASSWORD" : "HASH"}.`);
    if (plain) return { ...user, password: secret };
    if (!secret.includes("$")) throw new InputError(`${source}: line ${i + 1} has no hash. If the passwords are plain, choose NAME:PASSWORD.`);
    return { ...user, hash: secret.trim() };
  });
}

function parseUsers(text, source, plain) {
  const users = /^\s*\[\s*[{\]]/.test(text) ? parseList(text, source) : parseLines(text, source, plain);
  if (users.length === 0) throw new InputError(`${source}: has no users.`);
  return users;
}

function importForm(roleNames) {
  const file = input("file", { type: "file" });
  const text = textArea("text", { rows: 8, wrap: "off" });
  const lines = select("lines", { hash: "NAME:HASH, as in a password file", plain: "NAME:PASSWORD" });
  const mode = select("mode", { add: "Import none", either: "Change it" });
  const [scheme, binding, roles] = [schemeField(), bindingField(), rolesField(roleNames)];

  async function read() {
    const [chosen] = file.files;
    if (chosen && text.value.trim() !== "") throw new InputError("text: give a file or text, but not both.");
    return parseUsers(chosen ? await readFile(chosen) : text.value, chosen ? "file" : "text", lines.value === "plain");
  }

  function clear() {
    file.value = text.value = "";
  }

  async function run() {
    const chosen = roles.chosen();
    const users = (await read()).map((user) => ({
      ...user,
      roles: user.roles ?? (chosen.length > 0 ? chosen : undefined),
      client_id: user.client_id ?? (binding.control.value || undefined),
      scheme: user.scheme || (user.password ? scheme.control.value : undefined),
    }));
    const done = await sendSlow("POST", "/users", { mode: mode.value }, users);
    clear();
    return [`Added ${counted(done.added, "user")} and changed ${count(done.changed)}`, disconnected(done)];
  }

  return changeForm({ verb: "Import", run, otherButton: button("Clear", clear) },
    h("p", { class: "muted" }, "All are imported or none. Give a line for each user, or a JSON list as the API takes it. ",
      "The roles and client ids below go to the users that name none. Plain passwords take some milliseconds each."),
    field("File", file), field("Or text", text),
    fieldRow(field("Lines are", lines), scheme.element, field("If a user exists", mode), binding.element), roles.element);
}

export function importPage(_, signal) {
  return { title: "Import users", content: [heading("Import users"), h("div", { class: "card" }, once(signal, async () => importForm(await allRoleNames())))] };
}
