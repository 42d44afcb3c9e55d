// Is anything wrong? The alerts, the worst first, under one line that sums them up.
import {byId, element, patch} from "./dom.js";
import {clock, duration, plural} from "./format.js";
import {isSilent} from "./shards.js";
import {entries, tag} from "./widgets.js";

// An alert is raised only once its cause has lasted a while. Meanwhile the page must not say that
// all is well.
function unraised({stats, alerts}) {
  const isRaised = (kind, subject) =>
    alerts.active.some((alert) => alert.kind === kind && (!subject || alert.subject === subject));
  const silent = stats.backends.filter(isSilent).map(({name, silent_ms}) =>
    ({kind: "backend_silent", subject: name, message: `${name} has not answered for ${duration(silent_ms)}`}));
  const found = stats.backends
    .filter((backend) => backend.state === "down" && !isRaised("backend_down", backend.name))
    .map(({name, last_error}) =>
      ({kind: "backend_down", subject: name, severity: "critical", message: `${name} is down: ${last_error}`}));
  if (stats.fleet && !stats.fleet.connected && stats.fleet.last_error && !isRaised("fleet_down")) {
    found.push({kind: "fleet_down", subject: stats.config.fleet_redis,
      message: `counts are not being pooled: ${stats.fleet.last_error}`});
  }
  return [...silent, ...found];
}

const HEADLINES = {
  backend_memory: (name) => `${name} is filling up`,
  replica_down: (address) => `The replica ${address} takes no reads`,
  reload_refused: () => "The last reload was refused",
  member_left: (name) => `${name} has left the fleet`,
};

function headlineOf(stats, troubles) {
  const inState = (state) => stats.backends.filter((backend) => backend.state === state);
  const down = inState("down");
  if (down.length === 1) return ["bad", `${down[0].name} is down`];
  if (down.length > 1) return ["bad", `${down.length} of ${stats.backends.length} shards are down`];
  if (stats.backends.some(isSilent)) return ["warn", `${stats.backends.find(isSilent).name} is not answering`];
  const refusing = stats.backends.find((backend) => backend.write_error);
  if (refusing) return ["bad", `${refusing.name} refuses writes: ${refusing.write_error.split(" ")[0]}`];
  if (troubles.some((alert) => alert.kind === "errors")) return ["bad", "Requests are failing"];
  const named = troubles[0]?.severity !== "critical" && troubles.find((alert) => alert.kind in HEADLINES);
  if (named) return ["warn", HEADLINES[named.kind](named.subject)];
  if (troubles.length) return [troubles[0].severity === "critical" ? "bad" : "warn", plural(troubles.length, "alert")];
  if (inState("probing").length) return ["warn", `Waiting for ${plural(inState("probing").length, "shard")} to answer`];
  if (stats.not_ready) return ["warn", `Not ready: ${stats.not_ready}`];
  if (stats.throttled_qps) return ["warn", "Some requests are being refused under limit_qps"];
  if (stats.error_qps) return ["plain", "No alerts, but some requests get errors"];
  return inState("idle").length ? ["plain", "No alerts. Health checks are off"] : ["good", "No alerts, and every shard answers"];
}

// Only its message is needed, so a kind that the page doesn't know is shown like any other.
function alertLine({kind, subject, severity, message, raised_ms}) {
  return element("li", {"data-id": `${kind} ${subject}`},
    tag(kind.replaceAll("_", " "), severity === "critical" ? "bad" : "warn"), message,
    raised_ms && element("span", "quiet", `since ${clock(raised_ms)}`));
}

export function showVerdict(figures, isOutdated) {
  const {stats, alerts} = figures;
  const isCritical = (alert) => Number(alert.severity === "critical");
  const troubles = [...unraised(figures), ...alerts.active].sort((a, b) => isCritical(b) - isCritical(a));
  const [tone, headline] = isOutdated ? ["plain", "Not known: these figures are out of date"] : headlineOf(stats, troubles);
  byId("verdict").className = tone;
  patch(byId("headline"), headline);
  patch(byId("alerts"), entries("alerts", troubles, 3, alertLine),
    alerts.left_out > 0 && element("p", "quiet", `${plural(alerts.left_out, "more is", "more are")} past a threshold, with no room for an alert.`));
  const mark = isOutdated ? "?" : troubles.length;
  document.title = mark ? `(${mark}) heatsink` : "heatsink";
}
