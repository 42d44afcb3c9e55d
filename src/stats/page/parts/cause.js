// Who is causing it, and what stops it? One answer, under the headline.
import {quotaFor, senderName} from "./advice.js";
import {byId, element, patch} from "./dom.js";
import {clock, most, percent, rate} from "./format.js";
import {protectionOf, worstSender} from "./protection.js";
import {activityText, timeText} from "./senders.js";
import {lastTime, recentStampedes, remedyOf} from "./stampedes.js";
import {offer} from "./widgets.js";

// By the error's code. No setting of heatsink's mends these.
const REMEDIES = {
  OOM: "Delete keys there, raise its maxmemory, or give it a maxmemory-policy that evicts.",
  MISCONF: "It can't save to its disk. Its log says why.",
  READONLY: "It is a replica. Point heatsink at its primary, or promote it.",
  NOREPLICAS: "It has fewer replicas than its min-replicas-to-write. Bring them back.",
};

function refusal({stats}) {
  const shard = stats.backends.find((backend) => backend.write_error);
  return shard && {who: shard.name, what: ` refuses writes. ${REMEDIES[shard.write_error.split(" ")[0]]}`};
}

function filler(figures) {
  for (const sender of figures.senders.senders) {
    const shard = sender.backends.find((backend) => backend.is_filling);
    if (!shard) continue;
    const activity = most(sender.activities, (each) => each.stored_bytes_per_second);
    return {who: senderName(sender), what: ` is filling ${shard.backend}, with ${activityText(activity)}.`,
      advice: "Until it is stopped, this quota slows that to a tenth.", paste: quotaFor(activity, 0.1, figures)};
  }
  return null;
}

function stampede(figures) {
  const row = most(recentStampedes(figures).filter((each) => remedyOf(each, figures).paste), (each) => each.wasted_rebuilds);
  return row && {who: row.key, what: ` had a stampede at ${clock(row.at_ms)}: ${lastTime(row)}.`, ...remedyOf(row, figures)};
}

// A shard that is in trouble now comes before a stampede that is over.
const isStrained = ({alerts}) => alerts.active.length > 0;

function heaviest(figures, items) {
  const {stats: {config}, senders: {senders, quotas}} = figures;
  const sender = most(senders, (each) => each.backends[0]?.busy_percent ?? 0);
  const [shard] = sender?.backends ?? [];
  const [activity] = sender?.activities ?? [];
  if (!activity || !shard || (shard.busy_percent < config.min_busy_percent && sender.redis_qps < config.min_qps)) return null;
  const who = senderName(sender);
  const what = ` is the heaviest sender. It takes ${timeText(sender)}, and sends Redis ${rate(sender.redis_qps)}`;

  const item = items.find((each) => !each.kind && each.backend === shard.backend && worstSender(each)?.client === who &&
    (2 * each.busy_percent > shard.busy_percent && shard.busy_percent >= config.min_busy_percent ||
     2 * each.qps * each.redis_percent / 100 > sender.redis_qps));
  if (item) return {who, what: `${what}, mostly for the key ${item.name} (${percent(item.busy_percent)}).`, ...protectionOf(item, figures)};
  const held = quotas.findIndex((quota) => quota.waiting > 0 && senderName(quota.last_held) === who);
  return {who, what: `${what}, mostly ${activityText(activity)}.`,
    advice: held >= 0 ? `Quota ${held + 1} is pacing it already. To slow it further:` : "If it should be slower, this quota halves that.",
    paste: quotaFor(activity, 0.5, figures)};
}

export function showCause(figures, items, isOutdated) {
  // A change of its height would move what the reader is selecting.
  if (document.querySelector("main:active") || (!getSelection().isCollapsed && !isOutdated)) return;
  const cause = !isOutdated && (refusal(figures) || filler(figures) ||
    (isStrained(figures) ? heaviest(figures, items) || stampede(figures) : stampede(figures) || heaviest(figures, items)));
  patch(byId("cause"), cause && [element("p", {}, element("strong", {}, cause.who), cause.what, cause.paste && ` ${cause.advice}`), offer(cause.paste)]);
}
