// Is the shard protected from a hot key or kind, and how? If it isn't, what can be done?
import {rate, sum} from "./format.js";
import {sentBy} from "./items.js";
import {patternOf} from "./keys.js";

const CAP = "Meanwhile this rule halves what reaches Redis. The rest get a THROTTLED error.";
const cap = (item) => ({limit_qps: Math.max(1, Math.round(item.qps * (item.redis_percent ?? 100) / 200))});

// By the `state` of /hotkeys, and a few that the page works out. `settings` are those of the rule to
// paste, given the item and heatsink's own.
const STATES = {
  cached: {tone: "good", why: "Answered from memory. Redis sees only the renewals.", advice: "Nothing."},
  shared: {tone: "good", advice: "Nothing.",
    why: "It is linearizable, or comes in an MGET with cold keys. So reads that arrive together share one request to Redis."},
  unconfirmed: {label: "shared for now", tone: "plain",
    why: "heatsink can't be sure to hear of every change in time, so reads that arrive together share one request. Its shard may " +
      "refuse tracking or leases, other instances may write it all the time, or it may be a hash whose fields expire.",
    advice: "If its shard is marked below, mend that. If a value that is expire_ms old will do, this rule keeps it cached.",
    settings: () => ({consistency: "eventual"})},
  stale: {tone: "warn", why: "Its shard doesn't answer, so clients get the last reply, as stale_ms allows.",
    advice: "Bring the shard back before stale_ms runs out."},
  failing: {tone: "bad", why: "Its shard can't serve it, so its requests get errors.",
    advice: "Bring the shard back. If an old value is better than an error, this rule covers hot reads next time.",
    settings: () => ({stale_ms: 60000})},
  errors: {tone: "bad", why: "Redis answers it with errors, which are never cached.",
    advice: "Look in its senders' logs for the error."},
  throttled: {tone: "warn", why: "It is over a rule's limit_qps. The excess gets a THROTTLED error, and never reaches Redis.",
    advice: "Slow its senders down, or raise limit_qps in the rule that covers it."},
  in_transaction: {label: "in MULTI", why: "It is read inside MULTI, and a transaction always runs on Redis.",
    advice: `Read it outside the transaction, and it will be cached. ${CAP}`, settings: cap},
  watched: {label: "under WATCH", why: "It is read under WATCH, on the client's own connection, so every read reaches Redis.",
    advice: `Read it without WATCH where nothing is written. ${CAP}`, settings: cap},
  tracked: {label: "client tracking", why: "Its senders use CLIENT TRACKING, so Redis must see each of their reads.",
    advice: `Have them keep what they track, or turn their tracking off. ${CAP}`, settings: cap},
  churning: {tone: "plain", why: "Written too often for a reply to be stored, so reads that arrive together share one request.",
    advice: "If a value that is expire_ms old will do, even after a client's own write, this rule keeps it cached.",
    settings: () => ({consistency: "eventual"})},
  unprofitable: {tone: "plain", why: "Forwarded, since keeping its reply fresh would cost Redis more than the hits would save.",
    advice: "Nothing, or renew it less often with this rule.", settings: (item, config) => ({expire_ms: 10 * config.expire_ms})},
  no_room: {label: "no room", why: "The cache is off, or hotter commands fill it, so it is forwarded.", advice: "Raise cache_count or cache_bytes."},
  excluded: {why: "A rule has cache: false, so it is forwarded.", advice: "Take cache: false out of that rule, if it may be cached."},
  write: {why: "Writes and scripts can't be cached.", advice: `Spread it over several keys, or write less often. ${CAP}`, settings: cap},
  uncacheable: {why: "Its reply depends on time or chance, or is an error, so it is never cached.",
    advice: `Ask less often. ${CAP}`, settings: cap},
  varied: {label: "not cached", why: "None of its reads repeats often enough to be cached.", advice: `Ask less often. ${CAP}`, settings: cap},
  kind: {label: "not cached", why: "It is hot over many keys or none, so there is no one reply to cache.",
    advice: "Have its senders send it less often, or make it cheaper."},
  slow_lane: {label: "slow lane", tone: "good", why: "Its costly requests take turns, so cheap ones on the shard stay fast."},
  replicas: {tone: "good", why: "Its reads go to the shard's replicas."},
  absorbed: {label: "mostly absorbed", tone: "good", why: "Few of its requests reach Redis.", advice: "Nothing."},
  reaching: {label: "reaches Redis", why: "Much of it reaches Redis, over all members.",
    advice: "Open it under This instance, on a member that takes it, to see why."},
  pooled: {label: "hot in sum", tone: "plain", why: "Members pool only the rate of a command.",
    advice: "Open it under This instance, on a member that takes it, to see its state."},
  cooled: {label: "no longer hot", tone: "plain", why: "These are its last figures.", advice: "Nothing."},
};

const TO_REPLICAS = {
  advice: "If its reads may lag behind writes, this rule sends them to the shard's replicas. The shard must have one.",
  settings: () => ({read_from: "replica"}),
};

export const stateOf = (name) => ({name, label: name.replaceAll("_", " "), tone: "warn", why: "", ...STATES[name]});

const most = (rows, value) => rows.reduce((best, row) => (value(row) > value(best) ? row : best), rows[0]);

// The one state that best says what becomes of its requests.
function mainState(item, isShardDown) {
  if (item.hasCooled) return "cooled";
  if (item.members !== undefined) {
    if (item.redis_percent === undefined) return "pooled";
    return item.redis_percent <= 20 && !isShardDown ? "absorbed" : "reaching";
  }
  const busiest = most(item.hot, (row) => row.qps);
  if (busiest?.state === "stale" && 2 * item.error_qps <= item.qps) return "stale";
  if (busiest?.state === "failing" || (isShardDown && item.error_qps > 0)) return "failing";
  if (2 * item.error_qps > item.qps) return "errors";
  if (item.throttled_qps > 0) return "throttled";
  if (item.kind) return "kind";

  const sent = item.qps * item.redis_percent / 100;
  const sendsMost = most(item.hot, sentBy);
  // A command is listed under its first key alone, though it is cached for all of them.
  if (item.redis_percent <= 20) return busiest?.state ?? "absorbed";
  if (sendsMost && 3 * sentBy(sendsMost) >= sent) return sendsMost.state;
  const costliest = most(item.commands, (command) => command.busy_percent + command.qps / 1e4);
  if (2 * sum(item.hot, (row) => row.qps) > item.qps && costliest?.read_only !== false) return busiest.state;
  return costliest?.read_only === false ? "write" : "varied";
}

// Returns its `states`, the main one first; the `advice`; and perhaps a `rule`, as text.
export function protectionOf(item, {backends, config}) {
  const shard = backends.find((backend) => backend.name === item.backend);
  const main = mainState(item, shard?.state === "down");
  const usesReplicas = item.replica_qps > 0;
  const names = [main];
  if (!["cooled", "failing", "stale"].includes(main)) {
    names.push(...item.hot.map((row) => row.state).filter((state) => ["cached", "shared"].includes(state)));
    if (item.slow_lane_qps > 0) names.push("slow_lane");
    if (usesReplicas) names.push("replicas");
  }
  const states = [...new Set(names)].map(stateOf);

  const isCostly = item.reason !== "rate" || item.busy_percent >= config.min_busy_percent;
  let {advice, settings} = main === "varied" && isCostly && !usesReplicas ? TO_REPLICAS : states[0];
  if (main === "varied" && usesReplicas) [advice, settings] = ["Nothing, while the replicas keep up.", null];
  if (item.kind && main === "failing") [advice, settings] = ["Bring the shard back.", null];
  if (item.kind === "KEYS" && main === "kind") advice = "Have its senders use SCAN, which lets other requests run in between.";
  if (main === "throttled") advice = `${rate(item.throttled_qps)} are refused. ${advice}`;

  const fields = settings && {match: patternOf(item.key), ...(item.db ? {db: item.db} : {}), ...settings(item, config)};
  const rule = fields && `{${Object.entries(fields).map(([name, value]) => `"${name}": ${JSON.stringify(value)}`).join(", ")}}`;
  return {states, advice, rule};
}
