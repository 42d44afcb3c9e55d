// The fleet's members, and those that have fallen silent.
import {byId, element, patch} from "./dom.js";
import {clock, rate} from "./format.js";
import {entries, line, tag} from "./widgets.js";

export function showFleet({fleet, stats}) {
  byId("fleet-card").hidden = !fleet;
  if (!fleet) return;
  // Without the fleet's Redis, a member that is silent may well be running.
  const silent = [...fleet.departed].reverse().map((member) => element("li", {},
    line([member.name, fleet.connected ? tag("left", "warn") : tag("not known", "plain")],
      `last heard ${clock(member.last_heard_ms)}`)));
  const heard = fleet.members.map((member) => element("li", {},
    line([member.name, member.self && tag("this one", "plain")], fleet.connected || member.self ? rate(member.qps) : "–")));
  patch(byId("fleet"),
    !fleet.connected && element("p", "warn",
      `The fleet's Redis, ${stats.config.fleet_redis}, can't be reached, so nothing is known of the other members.`),
    entries("fleet", [...silent, ...heard], 8, (entry) => entry));
}
