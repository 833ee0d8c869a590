// Making elements, and bringing the page up to date. A string is only ever a text node or an attribute.

const SVG_TAGS = new Set(["svg", "g", "path", "rect", "line", "circle", "text", "title"]);
const handlers = new WeakMap();

/** `h("p.note", {id: "x"}, "text", child)`. The attributes may be left out, and `onclick` is a handler. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  node.classList.add(...classes.filter(Boolean));
  handlers.set(node, attributes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), (event) => handlers.get(node)[name](event));
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...rest.flat(Infinity).filter((child) => child !== false && child != null));
  return node;
}

/** Changes only what differs, so that focus, a selection and typed text all survive a refresh. */
export function update(parent, ...children) {
  updateChildren(parent, h("div", {}, children));
}

function updateChildren(parent, model) {
  const old = [...parent.childNodes];
  const fresh = [...model.childNodes];
  old.slice(fresh.length).forEach((node) => node.remove());
  fresh.forEach((node, index) => (old[index] ? updateNode(old[index], node) : parent.append(node)));
}

function updateNode(old, fresh) {
  // With `data-key`, the button under a finger never turns into that of another queue or event.
  const kind = (node) => [node.nodeName, node.dataset?.key, Object.keys(handlers.get(node) ?? {}).filter(isHandler)];
  if (String(kind(old)) !== String(kind(fresh))) return old.replaceWith(fresh);
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  handlers.set(old, handlers.get(fresh));
  updateChildren(old, fresh);
}

const isHandler = (name) => name.startsWith("on");
