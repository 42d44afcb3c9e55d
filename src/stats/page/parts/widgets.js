// Small pieces that several sections use. page.js carries out what their buttons' data says.
import {element, shape} from "./dom.js";
import {count} from "./format.js";
import {isBinary, pasteable} from "./keys.js";
import {view} from "./view.js";

export const tag = (text, tone) => element("span", `tag ${tone}`, text);
export const line = (left, right) => element("div", "line", element("span", {}, left), element("span", "number", right));
export const quiet = (...parts) => element("div", "quiet", parts.flat().filter(Boolean).join(" · "));

export const copyButton = (text, what) =>
  element("button", {class: "copy", "data-copy": text, "aria-label": `Copy ${what}`}, "copy");

// Only the start of a key that `isCut` is known, so there is nothing to copy.
export function keyText(key, db, isCut) {
  return [element("code", "key", key || '""'),
    element("span", "quiet", isBinary(key) && " binary", db ? ` db ${db}` : ""),
    isCut ? tag("name cut", "plain") : copyButton(pasteable(key), "the key")];
}

// A rule or a quota from advice.js.
export const offer = (paste) => paste && [element("p", "rule", element("code", {}, paste.text), copyButton(paste.text, "this setting")), quiet(paste.how)];

// The first few items, and a button that says how many more there are.
export function entries(id, items, most, render, nothing) {
  if (items.length === 0) return nothing && element("p", "quiet", nothing);
  const isWhole = view.open.has(id);
  return [element("ul", "entries", (isWhole ? items : items.slice(0, most)).map(render)),
    items.length > most && moreButton(id, items.length - most)];
}

export function moreButton(id, hidden) {
  const isWhole = view.open.has(id);
  return element("button", {class: "link more", "data-toggle": id, "aria-expanded": isWhole},
    isWhole ? "Show fewer" : `Show ${count(hidden)} more`);
}

const canvas = (kind, ...shapes) =>
  shape("svg", {class: kind, viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true}, shapes);

export const meter = (share) => canvas("meter", shape("rect", {width: Math.min(1, share).toFixed(3), height: 1}));

// Each line is a class and its points, with x and y from 0 to 1.
export const drawing = (kind, lines) => canvas(kind, lines.map(([tone, points]) =>
  shape("polyline", {class: tone, points: points.map(([x, y]) => `${x.toFixed(4)},${(1 - y).toFixed(3)}`).join(" ")})));

// Of a rate at each of the last 60 seconds.
export function trendLine(kind, trend) {
  const top = Math.max(1, ...trend);
  return drawing(kind, [["all", trend.map((qps, i) => [1 - (trend.length - 1 - i) / 59, qps / top])]]);
}
