// Which client costs which shard most. A script counts in full towards each of its keys, so a
// client's shares of several keys can't be added up, and its costliest stands for it.
import {byId, element, patch} from "./dom.js";
import {percent, plural, rate} from "./format.js";
import {matches} from "./view.js";
import {entries, line, quiet} from "./widgets.js";

export function showSenders(items) {
  const senders = new Map();
  for (const item of items) {
    for (const {client, qps, busy_percent: busy} of item.top_clients.filter((top) => matches(top.client, item.name, item.backend))) {
      const id = JSON.stringify([client, item.backend]);
      const part = {id, client, item, qps, busy};
      senders.set(id, [...(senders.get(id) ?? []), part]);
    }
  }
  const costlierFirst = (a, b) => Math.round(b.busy) - Math.round(a.busy) || Math.round(Math.log2((b.qps + 1) / (a.qps + 1))) ||
    a.id.localeCompare(b.id);
  const ranked = [...senders.values()].map((parts) => ({...parts.sort(costlierFirst)[0], others: parts.length - 1})).sort(costlierFirst);
  const render = ({id, client, item, qps, busy, others}) => element("li", {"data-id": id},
    line(element("strong", {}, client), `${percent(busy)} of the time of ${item.backend}`),
    quiet(`${rate(qps)} for ${item.name}`, others > 0 && `also ${plural(others, "cheaper one")}`));
  patch(byId("senders"), entries("senders", ranked, 5, render, "The senders of what is hot on this instance are listed here."));
}
