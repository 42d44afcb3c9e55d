// All requests, now and over the last ten minutes.
import {byId, element, patch} from "./dom.js";
import {bytes, clock, count, percent, rate} from "./format.js";
import {drawing, quiet} from "./widgets.js";

const SERIES = [
  ["bad", "errors and refusals", (point) => point.error_qps + point.throttled_qps],
  ["redis", "not from the cache", (point) => Math.max(0, point.qps - point.hit_qps)],
  ["all", "all", (point) => point.qps],
];

function chart(points) {
  const series = SERIES.filter(([tone, , value]) => tone !== "bad" || points.some(value));
  const peak = Math.max(10, ...series.flatMap(([, , value]) => points.map(value)));
  const step = 10 ** Math.floor(Math.log10(peak)) / 2;
  const top = Math.ceil(peak / step) * step;
  const end = points.at(-1)?.at_ms ?? Date.now();
  const span = Math.max(60000, end - (points[0]?.at_ms ?? end));
  const legend = [...series].reverse().map(([tone, name]) => [element("i", `swatch ${tone}`), name]);
  // Errors are drawn last, so that they show where every request is one.
  const lines = [...series.slice(-2), ...series.slice(0, -2)].map(([tone, , value]) =>
    [tone, points.map((point) => [1 - (end - point.at_ms) / span, value(point) / top])]);
  return [element("div", "line quiet", element("span", "number", rate(top)), element("span", {}, legend)),
    drawing("chart", lines),
    element("div", "line quiet", element("span", {}, clock(end - span)), element("span", {}, clock(end)))];
}

export function showTraffic({stats, timeline: {points}}) {
  const last = points.at(-1);
  const figure = (id, title, text, tone = "") =>
    element("div", {}, element("dt", "quiet", title), element("dd", {id, class: tone}, text));
  patch(byId("traffic"),
    element("dl", "figures",
      figure("qps", "Requests/s", count(stats.qps)),
      figure("hit-rate", "Hits", last?.qps ? percent(100 * Math.min(1, last.hit_qps / last.qps)) : "–"),
      figure("errors", "Errors/s", count(stats.error_qps), stats.error_qps ? "bad" : ""),
      figure("refused", "Refused/s", count(stats.throttled_qps), stats.throttled_qps ? "warn" : "")),
    chart(points),
    quiet(`Cache: ${count(stats.cache.entries)} of ${count(stats.config.cache_count)} entries`, bytes(stats.cache.bytes)));
}
