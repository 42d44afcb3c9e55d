// Is the shard protected from a hot key or kind, and how? If it isn't, what can be done?
import {halfOf, quotaFor, ruleFor, senderName, worstCommands} from "./advice.js";
import {most, rate, sum} from "./format.js";
import {sentBy} from "./items.js";

const CAP = "Meanwhile this rule halves what each instance sends Redis. The rest get a THROTTLED error.";
const cap = (commands) => ({limit_qps: halfOf(commands)});

// By the `state` of /hotkeys, and a few that the page works out. `settings` are those of the rule to
// paste, given the commands that it is for and heatsink's own.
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
    advice: "Nothing, or renew it less often with this rule.", settings: (commands, config) => ({expire_ms: Math.min(10 * config.expire_ms, 86400e3)})},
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
  advice: "If its reads may lag behind writes, this rule sends them to the shard's replicas.",
  settings: () => ({read_from: "replica"}),
};

export const stateOf = (name) => ({name, label: name.replaceAll("_", " "), tone: "warn", why: "", ...STATES[name]});

// The one state that best says what becomes of its requests.
function mainState(item, isShardDown, config) {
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

  // A few costly requests outweigh any number of hits.
  const [worst] = worstCommands(item, config);
  const ofWorst = most(item.hot.filter((row) => row.cmd.startsWith(`${worst?.name} `)), sentBy);
  const ownState = worst?.read_only === false ? "write" : "varied";
  if (item.busy_percent >= config.min_busy_percent) return ofWorst && 2 * ofWorst.qps >= worst.qps ? ofWorst.state : ownState;

  if (item.redis_percent <= 20) return (busiest ?? item.within[0])?.state ?? "absorbed";
  const sendsMost = most(item.hot, sentBy);
  if (sendsMost && 3 * sentBy(sendsMost) >= item.qps * item.redis_percent / 100) return sendsMost.state;
  return 2 * sum(item.hot, (row) => row.qps) > item.qps && ownState !== "write" ? busiest.state : ownState;
}

// Its sender that costs the shard most.
export const worstSender = (item) => most(item.top_clients ?? [], (top) => (item.busy_percent >= 1 ? top.busy_percent ?? 0 : 0));

function quotaForKind(item, figures) {
  const activities = figures.senders.senders.filter((sender) => senderName(sender) === worstSender(item)?.client)
    .flatMap((sender) => sender.activities).filter(({command}) => ` ${item.kind} `.includes(` ${command} `));
  return activities.length > 0 && quotaFor(most(activities, (each) => each.busy_percent), 0.5, figures);
}

function ruleForKey(item, main, settings, config) {
  const isFor = (command) => (main === "write" ? !command.read_only : command.read_only || (command.queued && settings === cap));
  const commands = worstCommands(item, config, isFor);
  const needsCache = ["failing", "unconfirmed", "churning", "unprofitable"].includes(main);
  if (commands.length === 0 || (needsCache && item.hot.length === 0)) return null;
  if (settings === cap && halfOf(commands) >= sum(commands, (command) => command.redis_qps)) return null;
  return ruleFor(item, commands, settings(commands, config), config);
}

// Replicas are watched only once some key is read from them. Until then the conf file must tell.
function hasReplicas(shard, config) {
  if (shard?.replicas.length) return shard.replicas.some((replica) => replica.state === "up");
  return config.backends.some(({name, address, replicas}) => (name || address) === shard?.name && replicas?.length > 0);
}

// Returns its `states`, the main one first; the `advice`; and perhaps something to `paste`.
export function protectionOf(item, figures) {
  const {backends, config} = figures.stats;
  const shard = backends.find((backend) => backend.name === item.backend);
  const main = mainState(item, shard?.state === "down", config);
  const usesReplicas = item.replica_qps > 0;
  const names = [main];
  if (!["cooled", "failing", "stale"].includes(main)) {
    names.push(...item.hot.map((row) => row.state).filter((state) => ["cached", "shared"].includes(state)));
    if (item.slow_lane_qps > 0) names.push("slow_lane");
    if (usesReplicas) names.push("replicas");
  }
  const states = [...new Set(names)].map(stateOf);

  let {advice, settings} = states[0];
  let paste = settings && !item.kind && ruleForKey(item, main, settings, config);
  const isCostly = item.reason !== "rate" || item.busy_percent >= config.min_busy_percent;
  if (main === "varied" && usesReplicas) {
    [advice, paste] = ["Nothing, while the replicas keep up.", null];
  } else if (main === "varied" && isCostly && hasReplicas(shard, config)) {
    const toReplicas = ruleForKey(item, main, TO_REPLICAS.settings, config);
    if (toReplicas) [advice, paste] = [TO_REPLICAS.advice, toReplicas];
  }
  if (main === "kind") {
    if (item.kind === "KEYS") advice = "Have its senders use SCAN, which lets other requests run in between.";
    paste = quotaForKind(item, figures);
    if (paste) advice += " Meanwhile this quota holds its heaviest sender back.";
  }
  if (main === "throttled") advice = `${rate(item.throttled_qps)} are refused. ${advice}`;
  if (settings && !paste) advice = advice.replace(/ (Meanwhile|If [^.]*) this rule.*|, or [^.]* this rule/, "");
  return {states, advice, paste};
}
