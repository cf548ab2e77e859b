// One session's page: why it does or does not get messages, and its actions.

import { actionButton } from "./act.js";
import { callSession, orAbsent } from "./api.js";
import { ban, hostOf } from "./bans.js";
import { h, patch } from "./dom.js";
import { formButton } from "./forms.js";
import { live } from "./live.js";
import { go } from "./route.js";
import { kick, purge, release, remove } from "./session-actions.js";
import { sessionDetails } from "./session-details.js";
import { stateBadge } from "./sessions.js";
import { badge, card, empty, form, name, textField } from "./widgets.js";

function explanation({ verdict, level, findings }, mend) {
  return [
    h("p", { class: `message verdict ${level}` }, verdict),
    h("ul", { class: "findings" }, findings.map((finding) => h("li", { "data-key": finding.command },
      badge(finding.level, finding.level),
      h("span", {}, finding.text),
      finding.command && h("div", { class: "row" }, h("pre", {}, finding.command), finding.about === "queue" && mend),
    ))),
  ];
}

// explain turns a topic that is not valid into a finding, so that the page stays.
async function explain(id, topic) {
  try {
    return await callSession("GET", id, "/why", { topic });
  } catch (error) {
    if (error.status !== 400 || !topic) throw error;
    const { exists } = await explain(id);
    return { exists, verdict: "That is not a topic.", level: "problem", findings: [{ level: "problem", text: error.message }] };
  }
}

// banButton is also for an id with no session, but not for the broker's own.
function banButton(id, session, then) {
  return session?.user !== "$local" && formButton(ban({ client_id: id, user: session?.user, address: hostOf(session?.connection?.remote) }), then);
}

export function sessionPage({ id, topic }, signal) {
  if (!id) return { title: "Session", content: empty("The address names no client id.") };
  const state = h("span");
  const actions = h("div", { class: "row" });
  const answer = h("div", { class: "stack" });
  const offer = (action) => actionButton(action, () => details.refresh());

  const details = live(signal, 2000, async () => {
    const why = await explain(id, topic);
    const session = why.exists && (await callSession("GET", id).catch(orAbsent)); // it may have ended since
    patch(state, session ? stateBadge(session) : badge("no session"));
    patch(actions, session?.online && offer(kick(id)), banButton(id, session, () => details.refresh()), session && [offer(purge(id)), offer(remove(id))]);
    patch(answer, explanation(why, session?.pubrel_loop && offer(release(id, session.pubrel_loop.packet_id))));
    return session && sessionDetails(session, offer);
  });

  const question = form("Explain", (values) => go("session", { id, ...values }),
    textField("topic", "Topic", topic, "A topic that the client should get"));
  return {
    title: id,
    content: [
      h("div", { class: "row spread" }, h("div", { class: "row" }, h("h1", {}, name(id)), state), actions),
      card("Why", question, answer),
      details.element,
    ],
  };
}
