// DOM helpers. A string always becomes a text node, never markup.

export const byId = (id) => document.getElementById(id);

export function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

export const isWebUrl = (url) => /^https?:\/\//i.test(url ?? "");

// Opens a link to a playground message within the page, as the current user. Returns false for any other link.
export function followPermalink(url) {
  const match = url.startsWith(location.origin) && url.match(/\/archives\/(\w+)\/p(\d+)(\d{6})$/);
  if (!match) return false;
  dispatchEvent(new CustomEvent("permalink", { detail: { channel: match[1], message: `${match[2]}.${match[3]}` } }));
  return true;
}

export function link(url, label) {
  const click = (event) => followPermalink(url) && event.preventDefault();
  return isWebUrl(url) ? el("a", { href: url, title: url, target: "_blank", rel: "noreferrer", click }, label) : label;
}

export const formatTime = (date) => date.toLocaleTimeString([], { hour: "numeric", minute: "2-digit" });

const keyOf = new WeakMap();

// Gives `parent` one child per item. Unchanged children are left in place, so that focus and selections survive
// and a screen reader announces only what is new.
export function sync(parent, items, render) {
  const keys = items.map((item) => JSON.stringify(item));
  const wanted = new Set(keys);
  const reused = new Map();
  const focused = [...parent.children].findIndex((child) => child.contains(document.activeElement));
  for (const child of [...parent.children]) {
    if (wanted.has(keyOf.get(child))) reused.set(keyOf.get(child), child);
    else child.remove();
  }
  keys.forEach((key, index) => {
    const child = reused.get(key) ?? render(items[index]);
    keyOf.set(child, key);
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
  if (document.activeElement === document.body) parent.children[focused]?.focus({ preventScroll: true });
}
