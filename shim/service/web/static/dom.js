// Making elements, and bringing the page up to date in place. Strings only ever become text nodes, so no name or
// message can be markup.

export const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `element("a.tag", {href}, "text", child)`. The attributes are optional; empty children are left out. */
export const element = (selector, ...children) => make("http://www.w3.org/1999/xhtml", selector, children);
export const shape = (selector, ...children) => make("http://www.w3.org/2000/svg", selector, children);

function make(namespace, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElementNS(namespace, tag);
  if (classes.length) made.classList.add(...classes);
  const { style = {}, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value || value === 0) made.setAttribute(name, value);
  }
  for (const [name, value] of Object.entries(style)) made.style.setProperty(name, value);
  made.append(...present(children));
  return made;
}

/** Changes only what differs, so the focus, a selection and what is unfolded all stay. */
export function fill(id, ...children) {
  const box = document.getElementById(id);
  const hadFocus = box.contains(document.activeElement);
  patchChildren(box, element("div", ...children));
  if (hadFocus && !box.contains(document.activeElement)) box.focus({ preventScroll: true });
}

function patchChildren(old, fresh) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = Map.groupBy(old.childNodes, identity);
  const wanted = [...fresh.childNodes].map((node) => patched(spare.get(identity(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) node.remove();
  // A node that is moved loses the focus and the selection, so the others are moved around it.
  const held = [document.activeElement, getSelection().anchorNode];
  const fixed = held
    .map((inner) => wanted.find((node) => node.parentNode === old && node.contains(inner)))
    .find(Boolean);
  const at = wanted.indexOf(fixed);
  if (fixed) {
    wanted
      .slice(0, at)
      .reduceRight((next, node) => (node.nextSibling === next ? node : old.insertBefore(node, next)), fixed);
  }
  let next = fixed ? fixed.nextSibling : old.firstChild;
  for (const node of wanted.slice(at + 1)) {
    if (node === next) next = node.nextSibling;
    else old.insertBefore(node, next);
  }
}

function patched(old, fresh) {
  if (!old) return fresh;
  if (old.isEqualNode(fresh)) return old;
  if (old.nodeType === Node.TEXT_NODE) return Object.assign(old, { data: fresh.data });
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (name === "style")
      old.style.cssText = fresh.style.cssText; // the page's policy forbids setting the attribute
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
  return old;
}
