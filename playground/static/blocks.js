// Renders Block Kit's layout blocks, with their buttons and menus. `press(control, value)` sends a press to the app.

import { confirmed } from "./dialogs.js";
import { el, followPermalink, isWebUrl } from "./dom.js";
import { richText, textObject } from "./text.js";

export function renderBlock(block, names, press) {
  const text = (object) => el("div", {}, textObject(object, names));
  const control = (element) => renderControl(element, names, press);
  switch (block.type) {
    case "header":
      return el("h3", { class: "block" }, block.text.text);
    case "divider":
      return el("hr", { class: "block" });
    case "rich_text":
      return el("div", { class: "block" }, block.elements.map((part) => richText(part, names)));
    case "context":
      return el("div", { class: "block context muted" }, block.elements.map(text));
    case "actions":
      return el("div", { class: "block actions" }, block.elements.map(control));
    case "section": {
      const fields = block.fields && el("div", { class: "fields" }, block.fields.map(text));
      const words = el("div", {}, block.text && text(block.text), fields);
      return el("div", { class: "block section" }, words, block.accessory && control(block.accessory));
    }
    case "markdown":
      return el("div", { class: "block" }, block.text);
    default:
      return unsupported(block);
  }
}

export function renderMenu(element, options, chosen, attributes) {
  return el(
    "select",
    attributes,
    el("option", { value: "" }, element.placeholder?.text ?? "Select an item"),
    options.map(({ value, text }) => el("option", { value, selected: value === chosen }, text.text)),
  );
}

function renderControl(element, names, press) {
  const agreed = async () => !element.confirm || confirmed(element.confirm, names);
  if (!press) return unsupported(element);
  if (element.type === "button") {
    const click = async () => {
      if (!(await agreed())) return;
      press(element, element.value);
      if (isWebUrl(element.url) && !followPermalink(element.url)) window.open(element.url, "_blank", "noreferrer");
    };
    return el("button", { class: element.style, "aria-label": element.accessibility_label, click }, element.text.text);
  }
  if (element.type === "static_select") {
    let chosen = element.initial_option?.value ?? "";
    const change = async ({ target }) => {
      if (target.value && (await agreed())) press(element, (chosen = target.value));
      else target.value = chosen;
    };
    const label = element.placeholder?.text ?? "Options";
    return renderMenu(element, element.options, chosen, { "aria-label": label, change });
  }
  return unsupported(element);
}

const unsupported = ({ type }) => el("div", { class: "block muted" }, `(The playground cannot render ${type} here.)`);
