// Renders Slack's two kinds of formatted text: mrkdwn, and the elements of rich_text.

import { el, link } from "./dom.js";

const STYLES = { code: "code", bold: "b", italic: "i", strike: "s", underline: "u" };
const MARKS = { "*": "b", _: "i", "~": "s" };
const MARKUP = new RegExp(
  [
    /```\n?([^]+?)```\n?/u, // a code block
    /`([^`\n]+)`/u, // inline code
    /<([^<>\n]+)>/u, // a link or mention
    /(?<![\p{L}\p{N}])(?<mark>[*_~])(\S(?:.*?\S)??)\k<mark>(?![\p{L}\p{N}])/u, // bold, italic or strikethrough
    /^(?:&gt;|>) ?(.*)\n?/u, // a quotation
  ]
    .map((part) => part.source)
    .join("|"),
  "gmu",
);

const unescaped = (text) => text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
const mention = (text) => el("span", { class: "mention" }, text);
const person = (id, names) => mention(`@${names.users[id]?.name ?? id}`);
const channel = (id, names) => mention(`#${names.channels.find((item) => item.id === id)?.name ?? id}`);

export function textObject(object, names) {
  return object.type === "mrkdwn" ? mrkdwn(object.text, names) : object.text;
}

export function mrkdwn(text, names) {
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(MARKUP)) {
    const [whole, fenced, coded, bracketed, mark, marked, quoted] = match;
    parts.push(unescaped(text.slice(end, match.index)));
    if (fenced) parts.push(el("pre", {}, unescaped(fenced)));
    else if (coded) parts.push(el("code", {}, unescaped(coded)));
    else if (bracketed) parts.push(reference(unescaped(bracketed), names));
    else if (mark) parts.push(el(MARKS[mark], {}, mrkdwn(marked, names)));
    else parts.push(el("blockquote", {}, mrkdwn(quoted, names)));
    end = match.index + whole.length;
  }
  return [...parts, unescaped(text.slice(end))];
}

function reference(inside, names) {
  const [, target, label] = inside.match(/^([^|]*)\|?([^]*)$/);
  if (target.startsWith("@")) return person(target.slice(1), names);
  if (target.startsWith("#")) return channel(target.slice(1), names);
  if (target.startsWith("!date")) return label;
  if (target.startsWith("!")) return mention(label || `@${target.slice(1)}`);
  return link(target, label || target);
}

export function richText(part, names) {
  const inside = () => part.elements.map((item) => styled(item, names));
  switch (part.type) {
    case "rich_text_quote":
      return el("blockquote", {}, inside());
    case "rich_text_preformatted":
      return el("pre", {}, inside());
    case "rich_text_list": {
      const items = part.elements.map((item) => el("li", {}, richText(item, names)));
      const list = part.style === "ordered" ? el("ol", { start: (part.offset ?? 0) + 1 }, items) : el("ul", {}, items);
      list.style.marginLeft = `${24 * (part.indent ?? 0)}px`;
      return list;
    }
    default:
      return el("div", {}, inside());
  }
}

function styled(element, names) {
  const styles = Object.keys(STYLES).filter((style) => element.style?.[style]);
  return styles.reduce((node, style) => el(STYLES[style], {}, node), inline(element, names));
}

function inline(element, names) {
  switch (element.type) {
    case "link":
      return link(element.url, element.text ?? element.url);
    case "user":
      return person(element.user_id, names);
    case "channel":
      return channel(element.channel_id, names);
    case "usergroup":
    case "broadcast":
      return mention(`@${element.usergroup_id ?? element.range}`);
    case "emoji":
      return `:${element.name}:`;
    case "date":
      return element.fallback ?? new Date(element.timestamp * 1000).toLocaleString();
    default:
      return element.text;
  }
}
