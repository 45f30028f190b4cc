// Dialogs, including the one that a control's `confirm` field opens.

import { el } from "./dom.js";
import { textObject } from "./text.js";

export function openDialog(title, content, { cancel, accept, style = "primary", submit }) {
  const footer = el(
    "footer",
    {},
    el("button", { type: "button", click: () => dialog.close() }, cancel),
    accept && el("button", { class: style, value: "accepted" }, accept),
  );
  const form = el("form", { method: "dialog", submit }, el("h2", {}, title), content, footer);
  const dialog = el("dialog", { "aria-label": title, close: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function confirmed({ title, text, confirm, deny, style }, names) {
  const question = el("div", { class: "block" }, textObject(text, names));
  const dialog = openDialog(title.text, question, { cancel: deny.text, accept: confirm.text, style });
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "accepted")));
}
