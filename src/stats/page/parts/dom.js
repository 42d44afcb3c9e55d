// Builds elements, and brings those on the page into line with them without replacing any, so that a
// selection, the focus and a drag all outlast an update.
// Keys are users' bytes: they reach the page only as text nodes and attributes, never as markup.

export const byId = (id) => document.getElementById(id);

// So that a list of children may hold nested lists, and conditions that came out false.
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function fill(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...present(children));
  return made;
}

// `attributes` is an object, or else just the class.
export const element = (tag, attributes, ...children) =>
  fill(document.createElement(tag), typeof attributes === "string" ? {class: attributes} : attributes, children);

export const shape = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Whether the reader has selected some of it, or has the focus in it.
export function isInUse(node) {
  const selection = getSelection();
  return node.contains(document.activeElement) || (!selection.isCollapsed && selection.containsNode(node, true));
}

const idOf = (node) => node.dataset?.id ?? node.nodeName;

function update(old, wanted) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== wanted.data) old.data = wanted.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const {name, value} of wanted.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patch(old, [...wanted.childNodes]);
}

// Gives `parent` these children. An old one is kept for a new one with its data-id or else its tag.
export function patch(parent, ...children) {
  const spare = new Map();
  for (const old of parent.childNodes) spare.set(idOf(old), [...(spare.get(idOf(old)) ?? []), old]);
  const nodes = present(children).map((child) => {
    const wanted = child instanceof Node ? child : document.createTextNode(child);
    const old = spare.get(idOf(wanted))?.shift();
    if (old) update(old, wanted);
    return old ?? wanted;
  });
  for (const old of [...spare.values()].flat()) old.remove();

  // Moving a node takes the focus from it, so the others move around the one that has it.
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || (node.parentNode === parent && node.contains(document.activeElement))) {
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
}
