// Shows the page that the address names, once there is a token.

import { tell } from "./act.js";
import { call, recentWarning, refusals, token } from "./api.js";
import { bansPage } from "./bans.js";
import { caller, may } from "./caller.js";
import { clusterPage } from "./cluster.js";
import { h, patch, plain } from "./dom.js";
import { clock } from "./format.js";
import { groupsPage } from "./groups.js";
import { importPage } from "./import.js";
import { loading, persist, problem } from "./live.js";
import { loginPage } from "./login.js";
import { overviewPage } from "./overview.js";
import { queuePage } from "./queue.js";
import { retainedPage } from "./retained.js";
import { addRolePage, rolePage, rolesPage } from "./roles.js";
import { address, current } from "./route.js";
import { sessionPage } from "./session.js";
import { sessionsPage } from "./sessions.js";
import { monitor, watchStatus } from "./status.js";
import { tokensPage } from "./tokens.js";
import { userPage } from "./user.js";
import { addUserPage, usersPage } from "./users.js";
import { valuePage } from "./value.js";
import { webhookPage } from "./webhook.js";
import { webhooksPage } from "./webhooks.js";
import { badge, empty } from "./widgets.js";

// A page takes its parameters and a signal that says when it is left, and returns a
// title and content. Its tab is the one that is marked in the header.
const pages = new Map([
  ["", { render: overviewPage, tab: "" }],
  ["sessions", { render: sessionsPage, tab: "sessions" }],
  ["session", { render: sessionPage, tab: "sessions" }],
  ["queue", { render: queuePage, tab: "sessions" }],
  ["groups", { render: groupsPage, tab: "groups" }],
  ["retained", { render: retainedPage, tab: "retained" }],
  ["value", { render: valuePage, tab: "retained" }],
  ["webhooks", { render: webhooksPage, tab: "webhooks" }],
  ["webhook", { render: webhookPage, tab: "webhooks" }],
  ["users", { render: usersPage, tab: "users" }],
  ["user", { render: userPage, tab: "users" }],
  ["add-user", { render: addUserPage, tab: "users" }],
  ["import", { render: importPage, tab: "users" }],
  ["roles", { render: rolesPage, tab: "roles" }],
  ["role", { render: rolePage, tab: "roles" }],
  ["add-role", { render: addRolePage, tab: "roles" }],
  ["bans", { render: bansPage, tab: "bans" }],
  ["tokens", { render: tokensPage, tab: "tokens" }],
  ["cluster", { render: clusterPage, tab: "cluster" }],
]);
const adminTabs = ["users", "roles", "tokens"];
const mayOpen = (tab) => may("admin") || !adminTabs.includes(tab);
const forbidden = () => ({ title: "Not allowed", content: empty(`This page needs a token with the role admin, and yours has the role ${caller.role}.`) });
const unknown = { render: () => ({ title: "Not found", content: empty("The console has no such page.") }), tab: "unknown" };

const main = document.querySelector("main");
const [tabs, callerLine, logOut, banner] = ["pages", "caller", "log-out", "banner"].map((id) => document.getElementById(id));
let visit = new AbortController();
let login = new AbortController();

function show(title, content) {
  const focused = main.contains(document.activeElement) && document.activeElement.id;
  document.title = `${plain(title)} · Weir`;
  document.querySelector("dialog")?.close();
  tell("");
  main.replaceChildren(h("div", { class: "stack" }, content));
  scrollTo(0, 0);
  ((focused && document.getElementById(focused)) || main).focus({ preventScroll: true });
}

function showPage() {
  if (!caller.role) return;
  visit.abort();
  visit = new AbortController();
  const { page, parameters } = current();
  const { render, tab } = pages.get(page) ?? unknown;
  for (const a of tabs.children) a.ariaCurrent = a.hash === address(tab) ? "page" : null;
  const { title, content } = mayOpen(tab) ? render(parameters, visit.signal) : forbidden();
  show(title, content);
}

function showTabs() {
  for (const a of tabs.children) {
    const tab = a.hash.slice(address("").length);
    a.hidden = !mayOpen(tab) || (tab === "cluster" && !monitor.status?.node);
  }
}

function setCaller({ name, role }) {
  Object.assign(caller, { name, role });
  patch(callerLine, role && [name, " ", badge(role)]);
  tabs.hidden = !role;
  showTabs();
}

// enter shows no page before it knows the token's role, which never changes.
async function enter() {
  login.abort();
  login = new AbortController();
  const { signal } = login;
  logOut.hidden = false;
  show("Loading", loading());
  watchStatus(signal);
  try {
    const identity = await persist(signal, () => call("GET", "/whoami"));
    if (!identity) return;
    setCaller(identity);
    showPage();
  } catch (error) {
    if (!signal.aborted) show("Error", problem(error));
  }
}

function leave(complaint) {
  token.forget();
  login.abort();
  visit.abort();
  setCaller({});
  logOut.hidden = true;
  patch(banner);
  document.body.classList.remove("stale");
  show("Log in", loginPage(complaint, enter));
  document.getElementById("token").focus();
}

function warning({ error, status }) {
  if (error) return [error.message, " Trying again", status ? `; what is shown is as of ${clock(status.now)}.` : "."];
  const refusing = status.refusing && `The broker is refusing QoS 1 and 2 messages for some or all sessions: ${status.refusing}.`;
  return [refusing, recentWarning()].filter(Boolean).join(" ");
}

monitor.addEventListener("change", () => {
  patch(banner, warning(monitor));
  showTabs();
  document.body.classList.toggle("stale", Boolean(monitor.error));
});
refusals.addEventListener("refused", () => token.get() !== null && leave("The broker no longer takes this token."));
logOut.addEventListener("click", () => leave());
addEventListener("hashchange", showPage);

if (token.get() === null) leave();
else enter();
