// Makes and updates elements. Every string that reaches the page passes through here
// and becomes a text node, so nothing that a client sends can become markup.

// Characters that show nothing, or that move the text around them.
const unseen = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/u;
const shortEscapes = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

function escapeOf(character) {
  return shortEscapes[character] ?? `\\u{${character.codePointAt(0).toString(16).toUpperCase()}}`;
}

// visible returns text as nodes, with unseen characters other than those kept written
// as escapes. An escape is marked, which tells it from the same letters typed out.
export function visible(text, kept = "") {
  return text.split(unseen).flatMap((part, i) => {
    if (i % 2 === 1 && !kept.includes(part)) return h("span", { class: "escape" }, escapeOf(part));
    return part === "" ? [] : document.createTextNode(part);
  });
}

// plain is visible for the places that take no elements.
export function plain(text) {
  return visible(text).map((node) => node.textContent).join("");
}

function nodes(children) {
  return children.flat(Infinity).flatMap((child) => {
    if (child === undefined || child === null || child === false) return [];
    return child instanceof Node ? child : visible(String(child));
  });
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value === true) element.setAttribute(name, "");
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

// h makes an element. Children may be nested lists; false and undefined are left out.
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// patch gives an element new children by changing only what differs, so that the focus,
// a selection and a scroll position outlast a refresh. Of handlers it carries onclick.
export function patch(parent, ...children) {
  const wanted = nodes(children);
  const present = [...parent.childNodes];
  wanted.forEach((node, i) => {
    if (i >= present.length) parent.append(node);
    else if (present[i].nodeName !== node.nodeName) present[i].replaceWith(node);
    else if (node instanceof Element) patchElement(present[i], node);
    else if (present[i].data !== node.data) present[i].data = node.data;
  });
  for (const node of present.slice(wanted.length)) node.remove();
}

function patchElement(element, model) {
  for (const name of element.getAttributeNames()) {
    if (!model.hasAttribute(name)) element.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }
  element.onclick = model.onclick;
  patch(element, [...model.childNodes]);
}
