"""The JavaScript that runs in a watched page."""

# Runs before the page's own, in every frame. Content often comes on a timer that the page sets as it starts.
_INIT_SCRIPT = """(() => {
  delete window.RTCPeerConnection;
  delete window.webkitRTCPeerConnection;
  const start = performance.now(), native = window.setTimeout, due = Symbol.for("watchgate");
  window.setTimeout = (action, delay, ...rest) => {
    const now = performance.now();
    if (now - start < 2000 && delay <= 3000) window[due] = Math.max(window[due] || 0, now + Number(delay));
    return native(action, delay, ...rest);
  };
})()"""

# A selector that is neither CSS nor XPath counts as found: the page source says what is wrong with it.
_STATE_SCRIPT = """selector => {
  const says = node => node.textContent.trim() !== "" || node.matches?.("img, input, meta, a[href]");
  const byPath = () => {
    const found = document.evaluate(selector, document, null, XPathResult.FIRST_ORDERED_NODE_TYPE).singleNodeValue;
    return Boolean(found && says(found));
  };
  const byCss = (root = document) => [...root.querySelectorAll(selector)].some(says)
    || [...root.querySelectorAll("*")].some(node => node.shadowRoot && byCss(node.shadowRoot));
  let found = true;
  if (selector) try { found = byCss(); } catch { try { found = byPath(); } catch {} }
  const shadows = [...document.querySelectorAll("*")].map(node => node.shadowRoot?.textContent ?? "");
  const text = ((document.body?.innerText ?? "") + shadows.join("")).trim();
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = (hash * 31 + text.charCodeAt(i)) | 0;
  const leaving = /^\\s*[0-5]\\s*[;,]\\s*\\S/.test(document.querySelector("meta[http-equiv=refresh i]")?.content);
  const due = leaving || performance.now() < window[Symbol.for("watchgate")];
  const parsing = document.readyState === "loading", page = document.contentType.includes("html");
  return {found, due, hash, parsing, page, start: text.slice(0, 300)};
}"""

# The page as it is drawn, with the content of web components in place. Nothing runs or loads in the copy.
_SNAPSHOT_SCRIPT = """limit => {
  const inert = document.implementation.createHTMLDocument("");
  const flat = node => {
    const copy = inert.importNode(node, false), slotted = node.assignedNodes?.({flatten: true});
    for (const child of slotted?.length ? slotted : (node.shadowRoot ?? node).childNodes) copy.appendChild(flat(child));
    return copy;
  };
  return flat(document.documentElement).outerHTML.slice(0, limit + 1);
}"""
