// What an open row shows: why it is in its state, what to do, and its commands, senders and trend.
import {element} from "./dom.js";
import {bytes, clock, percent, rate} from "./format.js";
import {stateOf} from "./protection.js";
import {entries, line, offer, quiet, tag, trendLine} from "./widgets.js";

const REASONS = {
  rate: "It is hot by its rate (min_qps).",
  time: "It is hot by the share of its shard's time that it would take uncached (min_busy_percent).",
  bytes: "It is hot by its traffic (min_bytes_per_second).",
};

const title = (text) => element("h3", {}, text);

function explanation(item) {
  const {states, advice, paste} = item.protection;
  return element("div", "why",
    title("Is the shard protected?"),
    states.map((state) => element("p", {}, tag(state.label, state.tone), ` ${state.why}`)),
    quiet(item.redis_percent !== undefined && `${percent(item.redis_percent)} of its requests reach Redis`,
      item.error_qps > 0 && `${rate(item.error_qps)} get errors`, item.throttled_qps > 0 && `${rate(item.throttled_qps)} are refused`,
      item.replica_qps > 0 && `${rate(item.replica_qps)} go to replicas`, item.bytes_per_second !== undefined && `${bytes(item.bytes_per_second)}/s`),
    title("What to do"),
    element("p", "advice", advice),
    offer(paste));
}

function hotCommand(row) {
  const state = row.state && stateOf(row.state);
  return element("li", {class: "command", "data-id": JSON.stringify([row.cmd, row.user])},
    line([element("code", {}, row.cmd), " ", state && tag(state.label, state.tone)], rate(row.qps)),
    quiet(row.user && `user ${row.user}`, row.hit_rate > 0 && `${percent(100 * row.hit_rate)} hits`, row.error_qps > 0 && `${rate(row.error_qps)} errors`,
      row.throttled_qps > 0 && `${rate(row.throttled_qps)} refused`, row.reply_bytes > 0 && `replies of ${bytes(row.reply_bytes)}`,
      state && state.why));
}

function commands(item) {
  const byName = ({name, qps, busy_percent}) =>
    element("li", {"data-id": name}, line(element("code", {}, name), `${rate(qps)} · ${percent(busy_percent)} of the time`));
  return element("div", "commands",
    item.commands.length > 0 && [title("Commands that name it"), element("ul", "entries", item.commands.map(byName))],
    item.hot.length > 0 && [title("Hot with the same arguments"), element("div", {}, entries(`${item.id} hot`, item.hot, 5, hotCommand))]);
}

function sendersAndTrend(item) {
  const sender = ({client, qps, share, busy_percent}) => element("li", {"data-id": client},
    line(client, `${rate(qps)} · ${busy_percent === undefined ? percent(100 * share) : `${percent(busy_percent)} of the time`}`));
  return element("div", "senders",
    item.top_clients?.length > 0 && [title("Senders"), element("ul", "entries", item.top_clients.map(sender))],
    item.trend && [title(`The last minute, up to ${rate(Math.max(item.qps, ...item.trend))}`), trendLine("chart", item.trend)],
    quiet([REASONS[item.reason], item.hot_since_ms && `Hot since ${clock(item.hot_since_ms)}.`].filter(Boolean).join(" ")));
}

export const detailOf = (item) => element("div", "detail", explanation(item), commands(item), sendersAndTrend(item));
