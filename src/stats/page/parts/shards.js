// Each shard's state and load, and what costs it most. Those in trouble come first.
import {byId, element, patch} from "./dom.js";
import {bytes, count, duration, percent, plural, rate} from "./format.js";
import {entries, line, meter, quiet, tag} from "./widgets.js";

const TONES = {up: "good", down: "bad", probing: "warn", unlinked: "warn", behind: "warn", idle: "plain"};
const FEWEST_SHOWN = 4;

const stateTag = (state) => tag(state, TONES[state] ?? "warn");

// It is called down only after timeout_ms.
export const isSilent = (backend) => backend.state === "up" && backend.silent_ms >= 1000;

const whyNotCached = (backend) => (backend.tracking_error ? `it refuses CLIENT TRACKING: ${backend.tracking_error}` : backend.lease_error);

function troubleOf(backend) {
  if (backend.state === "down") return 4;
  if (backend.write_error) return 3;
  if (backend.state === "probing" || isSilent(backend) || backend.memory?.full_in_ms) return 2;
  return Number(Boolean(backend.replicas?.some((replica) => replica.state !== "up")));
}

function memoryLine({used_bytes: used, max_bytes: limit, policy, evictions_per_second: evicting, evicted_keys: evicted, full_in_ms: left}) {
  return element("div", `memory quiet ${left === null ? "" : "warn"}`, [
    limit ? `Memory: ${bytes(used)} of ${bytes(limit)}, ${policy}` : `Memory: ${bytes(used)}, with no limit`,
    evicted > 0 && `${plural(evicted, "key")} evicted, ${rate(evicting)} now`, left !== null && `full in about ${duration(left)}`,
  ].filter(Boolean).join(" · "));
}

const tagOf = (backend) => (backend.write_error && backend.state === "up" ? tag("refuses writes", "bad")
  : stateTag(isSilent(backend) ? "silent" : backend.state));

function replicaLine({address, state, in_flight, requests, reads_failed_over}) {
  return element("div", {class: "replica quiet", "data-id": address}, `replica ${address}`, stateTag(state),
    ` ${plural(requests, "request")} · ${count(in_flight)} in flight`,
    reads_failed_over > 0 && ` · ${plural(reads_failed_over, "read")} failed over`);
}

export function showShards({stats: {backends}}, items) {
  const top = Math.max(1, ...backends.map((backend) => backend.qps));
  const costliest = new Map();
  for (const item of items) {
    if (item.busy_percent > (costliest.get(item.backend)?.busy_percent ?? 0.1)) costliest.set(item.backend, item);
  }
  // In coarse steps, so that shards with about the same load keep their order.
  const loadOf = (backend) => Math.floor((costliest.get(backend.name)?.busy_percent ?? 0) / 10) * 10 +
    Math.round(2 * backend.qps / top);
  const ranked = [...backends].sort((a, b) => troubleOf(b) - troubleOf(a) || loadOf(b) - loadOf(a));
  const render = (backend) => {
    const item = costliest.get(backend.name);
    return element("li", {"data-id": backend.name},
      line([element("strong", {}, backend.name), tagOf(backend),
        backend.address !== backend.name && element("span", "quiet", ` ${backend.address}`)], backend.state !== "down" && rate(backend.qps)),
      backend.state === "down" ? element("div", "bad", backend.last_error) : meter(backend.qps / top),
      backend.state !== "down" && [backend.write_error && element("div", "bad", backend.write_error), backend.memory && memoryLine(backend.memory)],
      backend.state !== "down" && whyNotCached(backend) && element("div", "warn", `Hot reads are shared, not cached: ${whyNotCached(backend)}`),
      quiet(backend.instances > 1 && plural(backend.instances, "instance"),
        item && backend.state !== "down" && `${percent(item.busy_percent)} of its time goes to ${item.name}`,
        backend.slow_lane_waiting > 0 && `${count(backend.slow_lane_waiting)} waiting in the slow lane`),
      backend.replicas?.map(replicaLine));
  };
  const inTrouble = backends.filter(troubleOf).length;
  patch(byId("shards"), entries("shards", ranked, Math.max(FEWEST_SHOWN, Math.min(inTrouble, 8)), render, "None is known yet."));
}
