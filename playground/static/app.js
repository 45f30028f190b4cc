// Polls the server for the page's state, renders it, and posts the user's actions.

import { listenForPrices, syncAside } from "./aside.js";
import { byId, el, sync } from "./dom.js";
import { showMessage, syncMessages } from "./messages.js";
import { syncModal } from "./modal.js";

const UNREACHABLE = "The playground is unreachable. Is “watchgate up” still running?";

let seat = Object.fromEntries(new URLSearchParams(location.hash.slice(1))); // the current user and channel
let linked = seat.message; // the message to show once its conversation has been loaded
let lastRequest = 0; // requests are numbered, since responses can arrive out of order
let lastResponse = 0;
let renderedJson = "";
let scrollToEnd = true;
let lastCommand = "";
const lastRead = new Map(); // the latest message that each user has seen in each conversation

async function refresh() {
  const requestNumber = ++lastRequest;
  const text = await fetch(`state?${new URLSearchParams(seat)}`)
    .then((response) => (response.ok ? response.text() : null))
    .catch(() => null);
  if (requestNumber < lastResponse) return;
  lastResponse = requestNumber;
  if (!text || byId("trouble").textContent === UNREACHABLE) showError(text ? "" : UNREACHABLE);
  if (text && text !== renderedJson) {
    renderedJson = text;
    render(JSON.parse(text));
  }
}

function showError(text) {
  if (byId("trouble").textContent !== text) byId("trouble").textContent = text;
}

async function post(path, fields) {
  const request = { method: "POST", body: JSON.stringify({ ...seat, ...fields }) };
  const result = await fetch(path, request)
    .then((response) => response.json())
    .catch(() => ({ error: UNREACHABLE }));
  await refresh();
  return { ...result, error: result.error ?? result.detail };
}

async function send(text) {
  lastCommand = text;
  scrollToEnd = true;
  byId("composer").scrollIntoView({ block: "end" }); // on a narrow screen, the examples are below the chat
  const { error, shown } = await post("send", { text, zone: Intl.DateTimeFormat().resolvedOptions().timeZone });
  showError(error && !shown ? error : "");
  return !error;
}

function switchTo(change) {
  seat = { ...seat, ...change };
  history.replaceState(null, "", `#${new URLSearchParams(seat)}`);
  lastResponse = lastRequest + 1; // discard responses for the previous user or channel
  scrollToEnd = true;
  if (seat.channel === "HOME") post("home");
  else refresh();
}

function render(state) {
  seat = state.seat;
  const people = state.people.map((user) => ({ user, current: user === seat.user }));
  sync(byId("people"), people, ({ user, current }) =>
    el("button", { "aria-pressed": `${current}`, click: () => switchTo({ user }) }, state.users[user].name),
  );
  const channels = state.channels.map(({ id, name, direct, latest }) => {
    const key = `${seat.user} ${id}`;
    if (id === seat.channel || !lastRead.has(key)) lastRead.set(key, latest);
    const prefix = direct ? "@" : "#";
    const label = id === "HOME" ? "Home" : `${prefix} ${name}`;
    return { id, label, current: id === seat.channel, unread: latest > lastRead.get(key) };
  });
  sync(byId("channels"), channels, ({ id, label, current, unread }) => {
    const mark = unread && el("span", { class: "new" }, "new");
    return el("button", { "aria-current": `${current}`, click: () => switchTo({ channel: id }) }, label, mark);
  });
  syncMessages(state, post, scrollToEnd);
  if (linked) showMessage(linked);
  linked = undefined;
  syncModal(state.modal, state, post);
  syncAside(state, send);
  scrollToEnd = false;
}

const input = byId("text");

byId("composer").addEventListener("submit", async (event) => {
  event.preventDefault();
  const text = input.value;
  if (!text.trim()) return;
  input.value = "";
  if (!(await send(text)) && !input.value) input.value = text;
});

input.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) byId("composer").requestSubmit();
  else if (event.key === "ArrowUp" && !input.value) input.value = lastCommand;
  else return;
  event.preventDefault();
});

listenForPrices(post);

addEventListener("permalink", ({ detail }) => {
  linked = detail.message;
  renderedJson = ""; // render again, even if the message is in the open conversation
  switchTo({ channel: detail.channel });
});

async function poll() {
  try {
    if (!document.hidden || !renderedJson) await refresh();
  } finally {
    setTimeout(poll, 400);
  }
}
poll();
