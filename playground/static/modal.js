// Renders the modal that the app has opened, if any.

import { renderBlock, renderMenu } from "./blocks.js";
import { openDialog } from "./dialogs.js";
import { el } from "./dom.js";
import { textObject } from "./text.js";

let shown = {};

export function syncModal(view, names, post) {
  if (view?.hash === shown.hash) return;
  const old = shown.dialog;
  shown = {};
  old?.close();
  if (view) shown = { hash: view.hash, dialog: openModal(view, names, post) };
}

function openModal(view, names, post) {
  const fields = new Map();
  const blocks = view.blocks.map((block, index) => {
    if (block.type !== "input") return renderBlock(block, names);
    fields.set(block.block_id, renderField(block, `field-${index}`, names));
    return fields.get(block.block_id).node;
  });
  const formError = el("p", { class: "error", role: "alert" });
  let busy = false;

  async function submit(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    const values = Object.fromEntries([...fields].map(([id, field]) => [id, field.value()]));
    const { error, errors } = await post("submit", { view: view.id, values });
    formError.textContent = error ?? "";
    for (const [id, field] of [...fields].reverse()) field.showError(errors?.[id]);
    busy = false;
  }

  const buttons = { cancel: view.close?.text ?? "Cancel", accept: view.submit?.text, submit };
  const dialog = openDialog(view.title.text, [blocks, formError], buttons);
  dialog.addEventListener("close", () => shown.dialog === dialog && post("dismiss"));
  return dialog;
}

function renderField(block, id, names) {
  const label = [block.label.text, block.optional && el("span", { class: "muted" }, " (optional)")];
  const common = { id, "aria-describedby": `${id}-notes` };
  const boxes = block.element.type === "checkboxes";
  const input = boxes
    ? el("fieldset", common, el("legend", {}, label), renderCheckboxes(block.element, names))
    : renderInput(block.element, { ...common, required: !block.optional }, names);
  const error = el("p", { class: "error", role: "alert" });
  const notes = el("div", { id: `${id}-notes` }, block.hint && el("small", {}, block.hint.text), error);
  return {
    node: el("div", { class: "field" }, !boxes && el("label", { for: id }, label), input, notes),
    value: () => (boxes ? [...input.querySelectorAll(":checked")].map((box) => box.value) : input.value),
    showError(text) {
      error.textContent = text ?? "";
      input.setAttribute("aria-invalid", Boolean(text));
      if (text) input.focus();
    },
  };
}

function renderCheckboxes(element, names) {
  return element.options.map(({ value, text, description }) => {
    const checked = element.initial_options?.some((item) => item.value === value);
    const note = description && el("small", {}, textObject(description, names));
    return el("label", {}, el("input", { type: "checkbox", value, checked }), " ", textObject(text, names), note);
  });
}

function renderInput(element, attributes, names) {
  if (element.type === "static_select") {
    return renderMenu(element, element.options, element.initial_option?.value, attributes);
  }
  if (element.type === "conversations_select") {
    const kinds = element.filter?.include ?? ["im", "public"];
    const options = names.channels
      .filter((item) => kinds.includes(item.direct ? "im" : "public"))
      .map((item) => ({ value: item.id, text: { text: item.direct ? item.name : `#${item.name}` } }));
    const chosen = element.initial_conversation ?? (element.default_to_current_conversation && names.seat.channel);
    return renderMenu(element, options, chosen, attributes);
  }
  const input = el(element.multiline ? "textarea" : "input", {
    ...attributes,
    rows: element.multiline && 7,
    placeholder: element.placeholder?.text,
    minlength: element.min_length,
    maxlength: element.max_length ?? 3000,
  });
  input.value = element.initial_value ?? "";
  return input;
}
