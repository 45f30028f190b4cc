// The page asks the server what there is to see, draws it, and sends back what the person does.

import { listenForPrices, syncAside } from "./aside.js";
import { byId, el, sync } from "./dom.js";
import { showMessage, syncMessages } from "./messages.js";
import { syncModal } from "./modal.js";

const UNREACHABLE = "The playground does not answer. Is “watchgate up” still running?";

let seat = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
let linked = seat.message; // the message to show once its conversation is drawn
let asked = 0; // an answer may be overtaken by a later one
let answered = 0;
let drawn = "";
let toEnd = true;
let lastCommand = "";
const read = new Map(); // the latest message that each person has seen in each conversation

async function refresh() {
  const turn = ++asked;
  const text = await fetch(`state?${new URLSearchParams(seat)}`)
    .then((response) => (response.ok ? response.text() : null))
    .catch(() => null);
  if (turn < answered) return;
  answered = turn;
  if (!text || byId("trouble").textContent === UNREACHABLE) complain(text ? "" : UNREACHABLE);
  if (text && text !== drawn) draw(JSON.parse((drawn = text)));
}

function complain(text) {
  if (byId("trouble").textContent !== text) byId("trouble").textContent = text;
}

async function post(path, fields) {
  const request = { method: "POST", body: JSON.stringify({ ...seat, ...fields }) };
  const answer = await fetch(path, request)
    .then((response) => response.json())
    .catch(() => ({ error: UNREACHABLE }));
  await refresh();
  return { ...answer, error: answer.error ?? answer.detail };
}

async function send(text) {
  lastCommand = text;
  toEnd = true;
  byId("composer").scrollIntoView({ block: "end" }); // on a narrow screen, the examples are below the chat
  const { error, shown } = await post("send", { text, zone: Intl.DateTimeFormat().resolvedOptions().timeZone });
  complain(error && !shown ? error : "");
  return !error;
}

function move(change) {
  seat = { ...seat, ...change };
  history.replaceState(null, "", `#${new URLSearchParams(seat)}`);
  answered = asked + 1; // what is under way was asked for the old seat
  toEnd = true;
  if (seat.channel === "HOME") post("home");
  else refresh();
}

function draw(state) {
  seat = state.seat;
  const people = state.people.map((user) => ({ user, current: user === seat.user }));
  sync(byId("people"), people, ({ user, current }) =>
    el("button", { "aria-pressed": `${current}`, click: () => move({ user }) }, state.users[user].name),
  );
  const channels = state.channels.map(({ id, name, direct, latest }) => {
    const key = `${seat.user} ${id}`;
    if (id === seat.channel || !read.has(key)) read.set(key, latest);
    const label = id === "HOME" ? "Home" : direct ? `@ ${name}` : `# ${name}`;
    return { id, label, current: id === seat.channel, unread: latest > read.get(key) };
  });
  sync(byId("channels"), channels, ({ id, label, current, unread }) => {
    const mark = unread && el("span", { class: "new" }, "new");
    return el("button", { "aria-current": `${current}`, click: () => move({ channel: id }) }, label, mark);
  });
  syncMessages(state, post, toEnd);
  if (linked) showMessage(linked);
  linked = undefined;
  syncModal(state.modal, state, post);
  syncAside(state, send);
  toEnd = false;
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
  drawn = ""; // also if it is in the conversation that is open
  move({ channel: detail.channel });
});

async function poll() {
  try {
    if (!document.hidden || !drawn) await refresh();
  } finally {
    setTimeout(poll, 400);
  }
}
poll();
