// The alerts and the spells of being hot that are over, the latest first.
import {byId, element, patch} from "./dom.js";
import {clock, duration, percent, plural, rate} from "./format.js";
import {matches, view} from "./view.js";
import {entries, keyText, line, quiet} from "./widgets.js";

const LISTS = ["keys", "kinds", "episodes"];

const period = (from, to) => `${clock(from)} to ${clock(to)} (${duration(to - from)})`;

const alertItem = ({kind, subject, message, raised_ms, resolved_ms}) =>
  element("li", {"data-id": `${kind} ${subject} ${raised_ms}`}, message, quiet(period(raised_ms, resolved_ms), kind.replaceAll("_", " ")));

function episodeItem(episode) {
  const {kind, key, cmd, db, start_ms} = episode;
  return element("li", {"data-id": JSON.stringify([kind, key, episode.key_id, cmd, db, start_ms])},
    line(kind || cmd ? element("code", {}, kind ?? cmd) : [element("code", {}, (episode.commands ?? []).map((name) => `${name} `)), keyText(key, db, episode.cut)], `up to ${rate(episode.peak_qps)}`),
    quiet(period(start_ms, episode.end_ms), `up to ${percent(episode.peak_busy_percent)} of the time of ${episode.backend}`,
      episode.top_clients.length > 0 && `from ${episode.top_clients.map((top) => top.client).join(", ")}`));
}

export function showPast({alerts, history}) {
  const nothing = view.filter ? "None matches the filter." : "None since heatsink started.";
  patch(byId("past-alerts"), entries("past-alerts", alerts.resolved.filter((alert) => matches(alert.message)), 5, alertItem, nothing));

  // A command's episode adds nothing to that of its key at the same time.
  const isOfHotKey = (episode) => history.keys.some((key) => key.key === episode.key && key.db === episode.db &&
    key.start_ms <= episode.end_ms + 1000 && episode.start_ms <= (key.end_ms ?? Infinity));
  const over = LISTS.flatMap((name) => history[name])
    .filter((episode) => episode.end_ms !== null && !(episode.cmd && isOfHotKey(episode)))
    .filter((episode) => matches(episode.key, episode.kind, episode.cmd, episode.backend, episode.top_clients.map((top) => top.client)))
    .sort((a, b) => b.end_ms - a.end_ms);
  const older = LISTS.reduce((total, name) => total + history.totals[name] - history[name].length, 0);
  patch(byId("episodes"), entries("episodes", over, 5, episodeItem, older === 0 && nothing),
    older > 0 && element("p", "quiet", element("a", {href: "hotkeys/history"}, plural(older, "more episode")), " as JSON."));
}
