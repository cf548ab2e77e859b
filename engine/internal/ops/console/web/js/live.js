// Keeps a part of a page up to date until the page is left.

import { ApiError } from "./api.js";
import { h, patch } from "./dom.js";

const retryMilliseconds = 1000;

const rest = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
export const loading = () => h("p", { class: "empty" }, "Loading…");

export function problem(error) {
  if (!(error instanceof ApiError)) throw error;
  return h("p", { class: "message problem" }, error.message);
}

// repeat rests between runs, so that requests to a slow broker do not pile up.
export async function repeat(signal, milliseconds, run) {
  while (!signal.aborted) {
    await run();
    await rest(milliseconds);
  }
}

// live returns an element that holds what render resolves to, and a function that
// renders at once. Through an outage, which the banner reports, it keeps what it has.
export function live(signal, milliseconds, render) {
  const element = h("div", { class: "stack" }, loading());
  let started = 0;

  async function refresh() {
    const turn = ++started;
    let content;
    try {
      content = await render();
    } catch (error) {
      if (error.outage && !error.ofCluster) return;
      content = problem(error);
    }
    if (turn === started) patch(element, content);
  }

  repeat(signal, milliseconds, () => (started === 0 || !document.hidden) && refresh());
  return { element, refresh };
}

// persist resolves to what run does, trying again through an outage. It resolves to
// undefined once the signal has been given.
export async function persist(signal, run) {
  while (!signal.aborted) {
    try {
      const result = await run();
      return signal.aborted ? undefined : result;
    } catch (error) {
      if (!error.outage) throw error;
    }
    await rest(retryMilliseconds);
  }
}

// once is live for what must not be rendered again, such as a form.
export function once(signal, render) {
  const element = h("div", { class: "stack" }, loading());
  persist(signal, render).catch(problem).then((content) => content && element.replaceChildren(content));
  return element;
}
