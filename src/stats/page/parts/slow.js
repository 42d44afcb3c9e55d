// The latest slow commands and the largest replies.
import {byId, element, patch} from "./dom.js";
import {bytes, clock, count, duration, plural} from "./format.js";
import {matches, view} from "./view.js";
import {entries, keyText, line, quiet} from "./widgets.js";

const isWanted = (entry) => matches(entry.command, entry.key, entry.backend, entry.client, entry.client_address, entry.user);

function item(entry, figure, ...remarks) {
  const {command, key, db, client, client_address: address} = entry;
  const sender = address?.startsWith(`${client}:`) ? address : [client, address && `(${address})`].filter(Boolean).join(" ");
  return element("li", {"data-id": JSON.stringify([command, key, db, client])},
    line([element("code", {}, `${command} `), key !== null && keyText(key, db, entry.cut)], element("strong", {}, figure)),
    quiet(clock(entry.at_ms), entry.keys > 1 && `one of ${count(entry.keys)} keys`, entry.backend && `on ${entry.backend}`, `from ${sender || `client ${entry.client_id}`}`,
      entry.user && `user ${entry.user}`, remarks));
}

function slowItem(entry) {
  return item(entry, duration(entry.round_trip_us / 1000),
    entry.redis_us !== null && `${duration(entry.redis_us / 1000)} of it in Redis`, entry.unanswered && "no reply came",
    entry.among > 1 && `heatsink can't tell whether it was the cause: ${count(entry.among)} were held up together`, entry.count > 1 && plural(entry.count, "time"));
}

export function showSlow({slowlog}) {
  const nothing = (text) => (view.filter ? "None matches the filter." : text);
  patch(byId("slow"), entries("slow", slowlog.slow.filter(isWanted), 5, slowItem,
    nothing(`None has been seen to take ${duration(slowlog.slow_from_us / 1000)}. Commands that are nearly always quick, such as GET and SET, are not watched.`)));
  patch(byId("large"), entries("large", slowlog.large.filter(isWanted), 5, (entry) => item(entry, bytes(entry.reply_bytes)),
    nothing(`None in the last hour has reached ${slowlog.large_from_bytes / 1024} KiB.`)));
}
