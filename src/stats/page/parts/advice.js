// The rules and quotas that the page offers. Each selects as little as will do, so that pasting it
// touches no other key, database, sender or cached read.
import {most, sum} from "./format.js";
import {sentBy} from "./items.js";
import {isExact, patternOf} from "./keys.js";

export const asText = (fields) =>
  `{${Object.entries(fields).map(([name, value]) => `"${name}": ${JSON.stringify(value).replaceAll('","', '", "')}`).join(", ")}}`;

export const senderName = ({client, host}) => client || host || "several hosts";

// A key's commands, as a rule names them.
function commandsOf(item) {
  if (item.commands.length) return item.commands.map((command) => ({...command, name: command.queued ?? command.name}));
  return item.hot.map((row) => ({...row, name: row.cmd.split(" ")[0], redis_qps: sentBy(row), read_only: row.state !== "write"}));
}

// Of the commands that pass the test, the one that costs Redis most, and those that come close.
export function worstCommands(item, config, test = () => true) {
  const cost = (command) => (item.busy_percent >= config.min_busy_percent ? command.busy_percent : command.redis_qps);
  const all = commandsOf(item).filter(test);
  const worst = most(all, cost);
  return worst ? [worst, ...all.filter((other) => other !== worst && other.rule === worst.rule &&
    other.read_only === worst.read_only && 2 * cost(other) > cost(worst))] : [];
}

// Only the first rule that matches counts. So this one goes first, and repeats the settings of the
// rule that it takes the commands from.
export function ruleFor(item, commands, settings, config) {
  const {match, key_id, db, command, backend, ...kept} = config.rules[commands[0].rule - 1] ?? {};
  const names = [...new Set(commands.map(({name}) => name))];
  const fields = {match: patternOf(item.key, item.cut), ...(isExact(item.key, item.cut) ? {} : {key_id: item.key_id}),
    db: item.db, command: names.length > 1 ? names : names[0], ...kept, ...settings};
  const {consistency = config.consistency, read_from: readFrom = config.read_from} = fields;
  if (consistency === "linearizable" && (readFrom === "replica" || fields.stale_ms)) return null;
  const covering = commands[0].rule && `Rule ${commands[0].rule}, ${asText(config.rules[commands[0].rule - 1])}, covers this key ` +
    "already. The new one keeps its settings. ";
  return {text: asText(fields), how: `${covering || ""}Put it first under "rules" in the conf file, and reload.`};
}

// With two digits, so that the text holds still.
const rounded = (limit) => Number(Math.floor(limit).toPrecision(2));

export const halfOf = (commands) => Math.max(1, rounded(sum(commands, (command) => command.redis_qps) / 2));

// Paces one sender's use of one command on one prefix. Nothing if that would slow cached reads too.
export function quotaFor(activity, share, {stats: {config}, local}) {
  const {client, user, host, prefix, db, command, qps} = activity;
  const isSelected = (row) => row.hit_rate > 0 && row.cmd.startsWith(`${command} `) && row.db === db && row.key.startsWith(prefix) &&
    row.top_clients.some((top) => top.client === senderName(activity));
  if (local.hotkeys.some(isSelected)) return null;
  const limit = rounded(qps * share) || (share * qps < 0.5 && command === "KEYS" ? 0 : 1);
  if (limit >= qps) return null;
  const isOnNetwork = /^[\d[]/.test(host);
  const fields = {client: patternOf(client, client.length > 128), ...(!client && isOnNetwork ? {host: host.replace(/[[\]]/g, "")} : {}),
    ...(config.auth === "backend" ? {user} : {}), ...(prefix ? {match: `${patternOf(prefix)}*`} : {}),
    ...(db === undefined ? {} : {db}), command, limit_qps: limit};
  return {text: asText(fields), how: `Put it under "quotas" in the conf file, and reload. ` +
    (limit ? `Those requests then wait their turn, and get no error. The limit is for each instance.` : "Those requests then get an error.")};
}
