// Makes one list of /hotkeys's three: each hot key with its hot commands, and each hot kind.
import {sum} from "./format.js";

// Long keys may be shown alike. A fleet's commands have no key_id, and go by their keys' names.
const idOfKey = (row) => JSON.stringify([row.db, row.key, row.cut || row.key.length > 256 ? row.key_id : null]);

// What a hot command sends on to Redis, in requests a second.
export const sentBy = (row) => Math.max(0, row.qps - (row.hit_qps ?? 0) - (row.throttled_qps ?? 0));

// A command may be hot while its key is not: by a rule for that command, or across a fleet.
function keyOf(rows) {
  const [first] = rows;
  const total = (field) => (field in first ? sum(rows, (row) => row[field]) : undefined);
  const reaching = sum(rows.filter((row) => row.state !== "failing"), sentBy);
  return {
    ...first, qps: total("qps"), busy_percent: total("busy_percent"), bytes_per_second: total("bytes_per_second"),
    error_qps: total("error_qps"), throttled_qps: total("throttled_qps"), commands: [],
    redis_percent: "hit_qps" in first ? 100 * reaching / Math.max(1, total("qps")) : undefined,
  };
}

// Each has its row's fields, an `id`, a `name`, and `hot`: the rows of its hot commands.
export function itemsOf({keys, kinds, hotkeys}) {
  const commands = new Map(keys.map((row) => [idOfKey(row), []]));
  for (const row of hotkeys) commands.set(idOfKey(row), [...(commands.get(idOfKey(row)) ?? []), row]);
  const listed = new Map(keys.map((row) => [idOfKey(row), row]));
  return [
    ...[...commands].map(([id, hot]) => {
      const row = listed.get(id) ?? keyOf(hot);
      // A command is listed under its first key alone, though it is cached for all of them.
      const within = hot.length ? [] : hotkeys.filter(({cmd, db}) => db === row.db && `${cmd} `.includes(` ${row.key} `));
      return {commands: [], ...row, id, name: row.key, hot, within};
    }),
    ...kinds.map((row) => ({...row, id: JSON.stringify([row.kind, row.backend]), name: row.kind, commands: [], hot: [], within: []})),
  ];
}

export const commandNames = (item) => [...new Set(
  item.commands.length ? item.commands.map((command) => command.name) : item.hot.map((row) => row.cmd.split(" ")[0]))];
