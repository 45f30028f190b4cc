// Building the page. A string always becomes a text node, never markup.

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

export const isWeb = (url) => /^https?:\/\//i.test(url ?? "");

// A link to one of the playground's own messages is followed in the page, by the same person. False for any other.
export function followPermalink(url) {
  const found = url.startsWith(location.origin) && url.match(/\/archives\/(\w+)\/p(\d+)(\d{6})$/);
  if (!found) return false;
  dispatchEvent(new CustomEvent("permalink", { detail: { channel: found[1], message: `${found[2]}.${found[3]}` } }));
  return true;
}

export function link(url, label) {
  const click = (event) => followPermalink(url) && event.preventDefault();
  return isWeb(url) ? el("a", { href: url, title: url, target: "_blank", rel: "noreferrer", click }, label) : label;
}

export const clock = (date) => date.toLocaleTimeString([], { hour: "numeric", minute: "2-digit" });

const drawnFrom = new WeakMap();

// One child for each item. Those that did not change stay, so that focus and selections last
// and a screen reader announces only what is new.
export function sync(parent, items, draw) {
  const keys = items.map((item) => JSON.stringify(item));
  const wanted = new Set(keys);
  const kept = new Map();
  const focused = [...parent.children].findIndex((child) => child.contains(document.activeElement));
  for (const child of [...parent.children]) {
    if (wanted.has(drawnFrom.get(child))) kept.set(drawnFrom.get(child), child);
    else child.remove();
  }
  keys.forEach((key, index) => {
    const child = kept.get(key) ?? draw(items[index]);
    drawnFrom.set(child, key);
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
  if (document.activeElement === document.body) parent.children[focused]?.focus({ preventScroll: true });
}
