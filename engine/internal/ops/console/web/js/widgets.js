// The pieces that pages are made of.

import { h, visibleName } from "./dom.js";
import { count, span } from "./format.js";
import { address } from "./route.js";
import { secondsSince } from "./status.js";

// name shows what a client chose. It is isolated, so that right-to-left letters do not
// reorder their neighbours. code is the same for other text, whose spaces need no marks.
export const name = (text) => h("bdi", { class: "name", dir: "ltr" }, visibleName(text));
export const code = (text) => h("bdi", { class: "name", dir: "ltr" }, text);
export const link = (href, ...content) => h("a", { href }, content);
export const pageLink = (href, text) => h("a", { href, "data-key": text }, text);
export const buttonLink = (href, text) => h("a", { href, class: "button" }, text);
export const heading = (title, ...controls) => h("div", { class: "row spread" }, h("h1", {}, title), h("div", { class: "row" }, controls));
export const muted = (...content) => h("span", { class: "muted" }, content);
export const empty = (...content) => h("p", { class: "empty" }, content);
export const badge = (text, level = "") => h("span", { class: `badge ${level}` }, text);
export const button = (text, onclick, kind) => h("button", { type: "button", class: kind, "data-key": text, onclick }, text);
export const card = (title, ...content) => h("section", { class: "card", "aria-label": title, "data-key": title }, h("h2", {}, title), content);
export const yesNo = (flag) => (flag ? "yes" : "no");

export function publisherName({ client_id: id, user }) {
  return [link(address("session", { id }), name(id)), user ? [muted(" as "), name(user)] : muted(", anonymous")];
}

// moment shows a time as its distance from now, and in full on hovering.
export function moment(time) {
  const seconds = secondsSince(time);
  return h("time", { datetime: time, title: time }, seconds > -1 ? `${span(seconds)} ago` : `in ${span(-seconds)}`);
}

// age shows how long ago a time was, if there is one.
export const age = (time) => (time ? h("time", { datetime: time, title: time }, span(secondsSince(time))) : muted("–"));

// facts lists [label, value] pairs, but for those with no value.
export function facts(pairs) {
  const shown = pairs.filter(([, value]) => value || value === 0);
  return h("dl", { class: "facts" }, shown.map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]));
}

// table takes columns of {title, cell, number, minor, sorted}, and leaves the minor ones
// out of a narrow window; sorted is the direction, for the column that gives the order.
// With no rows it says none. Rows that have links or buttons need keyOf, which names a
// row, so that the focus stays with it. A column that is false is left out.
export function table(allColumns, rows, none, keyOf) {
  if (rows.length === 0) return empty(none);
  const columns = allColumns.filter(Boolean);
  const style = (column) => ({ class: ["number", "minor"].filter((kind) => column[kind]).join(" ") });
  return h("div", { class: "scroll", "data-key": "table" }, h("table", {},
    h("thead", {}, h("tr", {}, columns.map((column) => h("th", { scope: "col", "aria-sort": column.sorted, ...style(column) }, column.title)))),
    h("tbody", {}, rows.map((row) => h("tr", { "data-key": keyOf?.(row) }, columns.map((column) => h("td", style(column), column.cell(row)))))),
  ));
}

export function partOf(shown, total) {
  return shown < total && h("p", { class: "muted" }, `${count(shown)} of ${count(total)} are shown.`);
}

const sampleLength = 8;

// sample lists the first few of so many names.
export function sample(names, total) {
  const shown = names.slice(0, sampleLength);
  return h("ul", {}, shown.map((text) => h("li", {}, name(text))), total > shown.length && h("li", {}, muted(`and ${count(total - shown.length)} more`)));
}

// cursorPager is for a page of the console whose list goes on after a cursor.
export function cursorPager(page, parameters, { total, next_after }, summary) {
  const to = (after, text) => pageLink(address(page, { ...parameters, after }), text);
  return total > 0 && h("div", { class: "row spread" }, muted(summary),
    h("nav", { class: "row", "aria-label": "Paging" }, parameters.after && to("", "First page"), next_after && to(next_after, "Next")));
}

export function textField(id, label, value, placeholder) {
  const input = h("input", { id, name: id, value, placeholder, autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
  return h("label", {}, label, input);
}

// choiceField takes {value: label}, and submits its form when it changes.
export function choiceField(id, label, chosen, choices) {
  const options = Object.entries(choices).map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("label", {}, label, h("select", { id, name: id, onchange: (event) => event.target.form.requestSubmit() }, options));
}

// form calls submit with the values of its fields, by their ids.
export function form(action, submit, ...fields) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.target)));
  };
  return h("form", { class: "row", onsubmit }, fields, h("button", { id: "apply", class: "primary" }, action));
}
