// Builds and updates elements. A string only ever becomes a text node, so users' text stays text.

export const h = (tag, props, ...children) => assemble(document.createElement(tag), props, children);

export const svg = (tag, props, ...children) =>
  assemble(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);

/** Makes these the children of `parent`, keeping the elements that it has, and so focus and scrolling. */
export function show(parent, ...children) {
  const old = [...parent.childNodes];
  const wanted = nodesOf(children);
  wanted.forEach((node, index) => (old[index] ? morph(old[index], node) : parent.append(node)));
  old.slice(wanted.length).forEach((node) => node.remove());
}

function morph(old, node) {
  if (old.nodeName !== node.nodeName || old.dataset?.key !== node.dataset?.key || old.nodeName === "CANVAS") {
    old.replaceWith(node);
  } else if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
  } else {
    for (const name of old.getAttributeNames()) {
      if (!node.hasAttribute(name) && name !== "open") old.removeAttribute(name);
    }
    for (const { name, value } of node.attributes) {
      if (old.getAttribute(name) !== value) assign(old, name, value);
    }
    old.onclick = node.onclick;
    show(old, [...node.childNodes]);
  }
}

function assemble(element, props, children) {
  for (const [name, value] of Object.entries(props)) {
    if (value !== false && value != null) assign(element, name, value);
  }
  element.append(...nodesOf(children));
  return element;
}

function assign(element, name, value) {
  if (typeof value === "function") element[name] = value;
  else if (name === "style")
    element.style.cssText = value; // the security policy forbids the attribute
  else element.setAttribute(name, value === true ? "" : value);
}

function nodesOf(children) {
  return children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : new Text(child)));
}
