// Renders a conversation. Thread replies appear under their parent.

import { renderBlock } from "./blocks.js";
import { byId, el, formatTime, sync } from "./dom.js";
import { mrkdwn } from "./text.js";

export function syncMessages(state, post, scrollToEnd) {
  const list = byId("messages");
  const atEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 80;
  sync(list, threaded(state.messages), (message) => renderMessage(message, state, post));
  if (state.seat.channel === "HOME") list.scrollTop = 0;
  else if (atEnd || scrollToEnd) list.scrollTop = list.scrollHeight;
}

export function showMessage(ts) {
  const message = [...byId("messages").children].find((child) => child.dataset.ts === ts);
  message?.classList.add("linked");
  message?.focus({ preventScroll: true });
  message?.scrollIntoView({ block: "nearest" });
}

function threaded(messages) {
  const known = new Set(messages.map((message) => message.ts));
  const isReply = (message) => message.thread_ts !== message.ts && known.has(message.thread_ts);
  const replies = messages.filter(isReply).map((message) => ({ ...message, reply: true }));
  return messages
    .filter((message) => !isReply(message) || message.subtype === "thread_broadcast")
    .flatMap((message) => [message, ...replies.filter((reply) => reply.thread_ts === message.ts)]);
}

function renderMessage(message, state, post) {
  const { name, app } = state.users[message.user];
  const press = (control, value) =>
    post("press", { ts: message.ts, action_id: control.action_id, value, menu: control.type !== "button" });
  const content = message.blocks?.length
    ? message.blocks.map((block) => renderBlock(block, state, press))
    : el("div", { class: "block" }, message.plain ?? mrkdwn(message.text, state));
  if (message.type === "home") return el("article", { class: "home", tabindex: -1 }, content);
  const header = el(
    "header",
    {},
    el("b", {}, name),
    app && el("span", { class: "badge" }, "APP"),
    el("small", {}, formatTime(new Date(message.ts * 1000))),
    message.recipient && el("small", {}, "· Only visible to you"),
    message.subtype === "thread_broadcast" && !message.reply && el("small", {}, "· replied in a thread"),
  );
  const count = message.reply_count;
  const replies = count > 0 && el("div", { class: "replies" }, count === 1 ? "1 reply" : `${count} replies`);
  const avatar =
    name === "Watchgate"
      ? el("img", { class: "avatar", src: "icon.svg", alt: "" })
      : el("div", { class: "avatar", "data-name": name, "aria-hidden": "true" }, name[0]);
  const kinds = ["message", message.recipient && "ephemeral", message.reply && "reply"].filter(Boolean);
  const data = { "data-event": message.metadata?.event_type, "data-ts": message.ts };
  const attributes = { class: kinds.join(" "), ...data, tabindex: -1 };
  return el("article", attributes, avatar, el("div", {}, header, content, replies));
}
