// The keys that many clients have rebuilt at once, and the rule that lets only one of them do so.
import {ruleFor} from "./advice.js";
import {byId, element, patch} from "./dom.js";
import {clock, count, duration, plural} from "./format.js";
import {matches, view} from "./view.js";
import {entries, keyText, line, offer, quiet} from "./widgets.js";

export const lastTime = ({misses, rebuilds, rebuild_ms: took}) =>
  `${count(misses)} reads missed it, and it was rebuilt ${plural(rebuilds, "time")}, in about ${duration(took)} each`;

// `paste` is null if the rule would change nothing.
export function remedyOf(row, {stats: {config}}) {
  const wait = config.rules[row.rule - 1]?.miss_wait_ms ?? 0;
  if (wait >= row.miss_wait_ms) {
    return {paste: null, advice: `Rule ${row.rule} has a miss_wait_ms that fits. If its readers still rebuild it, they may share connections.`};
  }
  return {paste: ruleFor(row, [{name: row.command, rule: row.rule}], {miss_wait_ms: row.miss_wait_ms}, config),
    advice: "With this rule one client rebuilds it, and the others wait for the new value. Widen its match to cover keys like it."};
}

// Those in the last ten minutes.
export const recentStampedes = ({stampedes}) => stampedes.stampedes.filter((row) => stampedes.updated_ms - row.at_ms < 600e3);

function item(row, figures) {
  const id = `stampede ${row.key_id}`;
  const isOpen = view.open.has(id);
  const {advice, paste} = remedyOf(row, figures);
  return element("li", {"data-id": id},
    line(keyText(row.key, row.db, row.cut), element("strong", {}, plural(row.wasted_rebuilds, "wasted rebuild"))),
    quiet(plural(row.times, "stampede"), `the last at ${clock(row.at_ms)}`, lastTime(row)),
    paste && element("button", {class: "link stop-it", "data-toggle": id, "aria-expanded": isOpen}, "A rule that stops that"),
    (isOpen || !paste) && [quiet(advice), offer(paste)]);
}

export function showStampedes(figures) {
  const {stampedes: rows, miss_waits: waits, miss_timeouts: timeouts, waiting} = figures.stampedes;
  byId("stampedes-card").hidden = rows.length === 0 && waits === 0;
  patch(byId("stampedes"),
    entries("stampedes", rows.filter((row) => matches(row.key, row.command, row.backend)), 4, (row) => item(row, figures)),
    waits > 0 && quiet(`${plural(waits, "miss has", "misses have")} waited under miss_wait_ms`, waiting > 0 && `${count(waiting)} now`,
      timeouts > 0 && `${plural(timeouts, "key was", "keys were")} not rebuilt in time`));
}
