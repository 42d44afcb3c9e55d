// The list of what is costing Redis.
import {detailOf} from "./detail.js";
import {byId, element, isInUse, patch} from "./dom.js";
import {bytes, count, percent, plural, rate} from "./format.js";
import {commandNames} from "./items.js";
import {protectionOf, worstSender} from "./protection.js";
import {matches, view} from "./view.js";
import {keyText, meter, moreButton, quiet, tag, trendLine} from "./widgets.js";

const MOST_SHOWN = 12;
const LISTS = ["keys", "kinds", "hotkeys"];

// A row passes another only if it is clearly ahead, so that the list holds still to be read.
const leads = (a, b, slack) => (a ?? 0) > 1.15 * (b ?? 0) + slack;
const isFailing = (item) => item.protection.states[0].tone === "bad";
const sentOf = (item) => item.qps * (item.redis_percent ?? 100) / 100 + (item.throttled_qps ?? 0);
const ORDERS = {
  worst(a, b) {
    if (isFailing(a) !== isFailing(b)) return isFailing(a);
    for (const [value, slack] of [[(item) => item.busy_percent, 1], [sentOf, 50], [(item) => item.qps, 1]]) {
      if (leads(value(a), value(b), slack) || leads(value(b), value(a), slack)) return value(a) > value(b);
    }
    return false;
  },
  rate: (a, b) => leads(a.qps, b.qps, 1),
  bytes: (a, b) => leads(a.bytes_per_second, b.bytes_per_second, 1),
  name: (a, b) => a.name < b.name,
};

let previous = [];  // The items as they were last listed.
let previousScope = null;
let isPointerDown = false;

byId("hot").addEventListener("pointerdown", () => { isPointerDown = true; });
for (const ending of ["pointerup", "pointercancel", "blur"]) addEventListener(ending, () => { isPointerDown = false; });

// The items in the order to show them. One that has cooled stays for as long as the reader uses it.
function arrange(items) {
  const selection = getSelection();
  const isHeld = isPointerDown || (!selection.isCollapsed && byId("hot").contains(selection.anchorNode));
  const rows = [...byId("hot").querySelectorAll(".item")];
  const inUse = new Set(rows.filter((row) => isHeld || view.open.has(row.dataset.id) || isInUse(row)).map((row) => row.dataset.id));
  const fresh = new Map(items.map((item) => [item.id, item]));
  const known = new Set(previous.map((item) => item.id));
  const all = [
    ...previous.filter(({id}) => fresh.has(id) || inUse.has(id)).map((old) => fresh.get(old.id) ?? {...old, hasCooled: true}),
    ...items.filter(({id}) => !known.has(id))];
  return [all, isHeld];
}

function sort(items) {
  const goesBefore = Object.hasOwn(ORDERS, view.sort) ? ORDERS[view.sort] : ORDERS.worst;
  for (let i = 1; i < items.length; ++i) {
    for (let at = i; at > 0 && goesBefore(items[at], items[at - 1]); --at) [items[at], items[at - 1]] = [items[at - 1], items[at]];
  }
}

const isWanted = (item) => matches(item.name, item.backend, commandNames(item),
  item.hot.flatMap((row) => [row.cmd, row.state, row.user]), item.protection.states.map((state) => state.label),
  (item.top_clients ?? []).map((top) => top.client));

function senderOf(item) {
  if (item.members !== undefined) return plural(item.members, "member");
  const others = item.top_clients.length - 1;
  return others >= 0 && `${worstSender(item).client}${others ? ` and ${others} more` : ""}`;
}

function row(item) {
  const isOpen = view.open.has(item.id);
  const users = [...new Set(item.hot.map((command) => command.user).filter(Boolean))];
  const narrow = (text) => element("span", "narrow-only", text);
  return element("li", {class: item.hasCooled ? "item cooled" : "item", "data-id": item.id},
    element("div", "row",
      element("div", "subject", item.kind ? element("code", "key", item.kind) : keyText(item.key, item.db, item.cut),
        quiet(item.kind ? "a kind of command" : commandNames(item).join(", "), users.length > 0 && `user ${users.join(", ")}`)),
      element("div", "rate number", item.hasCooled ? "–" : rate(item.qps)),
      element("div", "last-minute", item.trend && trendLine("trend", item.trend)),
      element("div", "time number", item.busy_percent !== undefined && !item.hasCooled &&
        [percent(item.busy_percent), narrow(" of its time"), meter(item.busy_percent / 100)]),
      element("div", "shard", narrow("on "), item.backend),
      element("div", "sender", senderOf(item) && [narrow("from "), senderOf(item)]),
      element("button", {class: "state", "data-toggle": item.id, "aria-expanded": isOpen},
        item.protection.states.map((state) => tag(state.label, state.tone)))),
    isOpen && detailOf(item));
}

const titles = () => element("div", {class: "row titles quiet", "aria-hidden": true},
  [["subject", "Key or kind"], ["rate number", "Requests"], ["last-minute", "Last minute"], ["time number", "Shard's time"],
    ["shard", "Shard"], ["sender", "Sent by"], ["state", "Protection: open for why"]].map(([name, text]) => element("div", name, text)));

// What the list doesn't show, or can't.
function noteFor({stats: {config, requests}, fleet}, hot, listed, wanted) {
  const isFleetWide = hot === fleet;
  if (isFleetWide && !fleet.connected) {
    return "What is hot across the fleet is not known while its Redis can't be reached. This is only this instance's part.";
  }
  const beyond = LISTS.reduce((total, name) => total + hot.totals[name] - hot[name].length, hot.left_out ?? 0);
  const more = beyond > 0 && `${plural(beyond, "cooler key, kind or command is", "cooler keys, kinds and commands are")} left out. `;
  if (wanted < listed) return [more, `The filter hides ${count(listed - wanted)} of ${count(listed)}. Clear the filter to see it all.`];
  if (listed > 0) return more;
  if (fleet && !isFleetWide && LISTS.some((name) => fleet[name].length)) {
    return ["Something is hot across the fleet, though not on this instance. ",
      element("button", {class: "link", "data-scope": "fleet"}, "Show the whole fleet")];
  }
  if (fleet && !fleet.connected) return "This instance has no hot key of its own. The rest of the fleet can't be heard.";
  if (requests === 0 && !isFleetWide) return `No requests yet. Point your Redis clients at ${config.listen || config.tls_listen}.`;
  return `Nothing is hot. A key, kind or command is listed once it passes ${plural(config.min_qps, "request")} a second, ` +
    `${config.min_busy_percent}% of its shard's time or ${bytes(config.min_bytes_per_second)}/s; ` +
    "lower min_qps, min_busy_percent or min_bytes_per_second to see more.";
}

// `hot` is the document of the scope in view, and `items` are made from it.
export function showHot(figures, hot, items) {
  const scope = hot === figures.fleet ? "fleet" : "local";
  if (scope !== previousScope) previous = [];
  const [all, isHeld] = arrange(items);
  for (const item of all) item.protection = protectionOf(item, figures);
  if (!isHeld) sort(all);
  [previous, previousScope] = [all, scope];

  const wanted = all.filter(isWanted);
  const shown = wanted.filter((item, i) => i < MOST_SHOWN || view.open.has("hot") || view.open.has(item.id));
  const folded = view.open.has("hot") ? wanted.length - MOST_SHOWN : wanted.length - shown.length;
  patch(byId("hot"), shown.length > 0 && titles(), element("ul", {}, shown.map(row)), folded > 0 && moreButton("hot", folded));
  patch(byId("note"), noteFor(figures, hot, all.length, wanted.length));
}
