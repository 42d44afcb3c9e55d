// The heaviest senders and prefixes, and what each quota is holding back.
import {asText, quotaFor, senderName} from "./advice.js";
import {byId, element, patch} from "./dom.js";
import {bytes, count, percent, plural, rate} from "./format.js";
import {matches, view} from "./view.js";
import {entries, line, offer, quiet, tag} from "./widgets.js";

const prefixName = ({prefix, db}) => `${prefix ? `${prefix}*` : "keys with no prefix"}${db ? ` in db ${db}` : ""}`;

export const activityText = (activity) => activity.command + (activity.prefix === undefined ? "" : ` on ${prefixName(activity)}`);

export const timeText = ({backends: [worst]}) => worst && `${percent(worst.busy_percent)} of the time of ${worst.backend}`;

function party(row, title, figures) {
  const id = JSON.stringify([row.client, row.user, row.client ? null : row.host, row.prefix, row.db]);
  const [activity] = row.activities ?? [];
  const isOpen = view.open.has(id);
  const paste = activity?.redis_qps > 0 && quotaFor(activity, 0.5, figures);
  const isPrefix = row.prefix !== undefined;
  return element("li", {"data-id": id},
    line(element("strong", {}, title), timeText(row)),
    quiet(rate(row.qps), `${rate(row.redis_qps)} reach Redis`, `${bytes(row.bytes_per_second)}/s`,
      figures.stats.config.auth === "backend" && row.user && `user ${row.user}`, row.client && `from ${row.host ?? "several hosts"}`,
      activity && `mostly ${isPrefix ? `${activity.command} by ${senderName(activity)}` : activityText(activity)}`,
      row.members && plural(row.members, "member")),
    paste && element("button", {class: "link slow-it", "data-toggle": id, "aria-expanded": isOpen}, "A quota that halves that"),
    isOpen && offer(paste));
}

function quotaItem({quota, qps, refused_qps: refusedRate, waiting, waits, refused, last_held: held}, i) {
  const isHolding = waiting > 0 || refusedRate > 0;
  return element("li", {"data-id": i},
    line([element("code", {}, asText(quota)), " ", tag(isHolding ? "holding back" : "not holding back", isHolding ? "warn" : "plain")],
      quota.limit_qps ? `${rate(qps)} pass` : `${rate(refusedRate)} refused`),
    quiet(waiting > 0 && `${plural(waiting, "connection waits", "connections wait")}`,
      quota.limit_qps ? `${plural(waits, "wait")} so far` : `${count(refused)} refused so far`, held && `last held: ${senderName(held)}`));
}

// `shown` is /senders in the scope that is in view.
export function showSenders(figures, shown) {
  // In coarse steps, so that rows with about the same load keep their order.
  const weight = (row) => Math.round(2 * Math.log2(1 + 100 * row.busy_percent)) * 100 + Math.round(Math.log2(1 + row.qps));
  const list = (id, rows, name, nothing) => patch(byId(id), entries(id,
    rows.filter((row) => matches(name(row), row.user, row.host, row.backends.map(({backend}) => backend), (row.activities ?? []).map(activityText)))
      .sort((a, b) => weight(b) - weight(a) || name(a).localeCompare(name(b))),
    4, (row) => party(row, name(row), figures), view.filter ? "None matches the filter." : nothing));
  list("senders", shown.senders, senderName, "No client is sending commands.");
  list("prefixes", shown.prefixes, prefixName, "No key is in use.");

  const {quotas} = figures.senders;
  byId("quotas-card").hidden = quotas.length === 0;
  patch(byId("quotas"), entries("quotas", quotas, 8, quotaItem));
}
