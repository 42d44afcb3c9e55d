// Keeps asking heatsink for its figures, has each part in parts/ show them, and carries out what
// the reader clicks.
import {showCause} from "./parts/cause.js";
import {byId, element, patch} from "./parts/dom.js";
import {showFleet} from "./parts/fleet.js";
import {clock, plural} from "./parts/format.js";
import {showHot} from "./parts/hot.js";
import {itemsOf} from "./parts/items.js";
import {showPast} from "./parts/past.js";
import {showSenders} from "./parts/senders.js";
import {showShards} from "./parts/shards.js";
import {showSlow} from "./parts/slow.js";
import {showStampedes} from "./parts/stampedes.js";
import {showTraffic} from "./parts/traffic.js";
import {showVerdict} from "./parts/verdict.js";
import {choose, readUrl, toggle, view} from "./parts/view.js";

const POLL_MS = 500;
// The long documents that change slowly are asked for only at every so many polls.
const POLLS_PER_SLOW_ROUTE = 3;
const SILENT_MS = 4000;
// heatsink makes new figures every 300 ms.
const OUTDATED_MS = 2000;
const MOST_ROWS = 200;

let figures = null;
let polls = 0;
let trouble = "";
let outdatedTimer = null;

class Refusal extends Error {}

async function get(route) {
  // Spelled out, since fetch() refuses an address that has a password in it.
  const response = await fetch(new URL(route, location.origin + location.pathname), {signal: AbortSignal.timeout(SILENT_MS)});
  if (response.status === 401) throw new Refusal("The password has changed. Reload this page to give the new one.");
  const body = await response.json();  // A reverse proxy's own error is not JSON.
  if (!response.ok) throw new Refusal(`heatsink says: ${body.error}. Look at its log.`);
  return body;
}

async function getFigures() {
  // A filter must find what is too cool to be listed without one.
  const limit = view.filter ? "" : `limit=${MOST_ROWS}`;
  const routes = {stats: "stats", alerts: "alerts", health: "healthz", senders: "senders", stampedes: "stampedes",
    local: `hotkeys?trend=true${limit && "&"}${limit}`};
  if (!figures || trouble || ++polls % POLLS_PER_SLOW_ROUTE === 0) {
    Object.assign(routes, {timeline: "timeline", slowlog: "slowlog", history: `hotkeys/history${limit && "?"}${limit}`});
  }
  const fresh = Object.fromEntries(await Promise.all(Object.entries(routes).map(async ([name, route]) => [name, await get(route)])));
  const [fleet, fleetSenders] = fresh.stats.fleet
    ? await Promise.all([get(`hotkeys?scope=fleet${limit && "&"}${limit}`), get("senders?scope=fleet")]) : [];
  return {...figures, ...fresh, fleet, fleetSenders};
}

function show() {
  patch(byId("disconnected"), trouble);
  byId("disconnected").hidden = !trouble;
  if (!figures) return;
  const {stats, fleet, local} = figures;
  Object.assign(document.querySelector("main"), {hidden: false, className: trouble ? "outdated" : ""});
  byId("scope").hidden = !fleet;
  patch(byId("about"), [stats.version, stats.config.listen || stats.config.tls_listen, stats.config.mode,
    plural(stats.clients, "client"), fleet?.connected && `fleet of ${fleet.members.length}`].filter(Boolean).join(" · "));

  const items = itemsOf(local);
  showVerdict(figures, Boolean(trouble));
  showTraffic(figures);
  showShards(figures, items);
  showCause(figures, items, Boolean(trouble));
  const isFleetWide = fleet && view.scope === "fleet";
  if (isFleetWide) showHot(figures, fleet, itemsOf(fleet));
  else showHot(figures, local, items);
  showSenders(figures, isFleetWide ? figures.fleetSenders : figures.senders);
  showStampedes(figures);
  showFleet(figures);
  showSlow(figures);
  showPast(figures);
}

// While the browser asks for a password, the requests that need it hang. /healthz needs none.
const whySilent = () => get("healthz").then(
  () => "heatsink is running, but its figures don't come. If the password has changed, reload this page to give the new one.",
  () => `heatsink is not answering at ${location.host}. Check that it is running, and look at its log.`);

function markOutdated() {
  trouble ||= `heatsink has given no new figures since ${clock(figures.stats.updated_ms)}. This page keeps trying.`;
  show();
}

async function poll() {
  try {
    const before = figures?.stats.updated_ms;
    figures = await getFigures();
    if (figures.stats.updated_ms !== before) {
      trouble = "";
      clearTimeout(outdatedTimer);
      outdatedTimer = setTimeout(markOutdated, OUTDATED_MS);
    }
  } catch (error) {
    trouble = error instanceof Refusal ? error.message : await whySilent();
    trouble += figures ? ` The figures below are from ${clock(figures.stats.updated_ms)}.` : "";
    trouble += " This page keeps trying.";
  }
  setTimeout(poll, POLL_MS);
  show();
}

// navigator.clipboard exists only over HTTPS and on localhost, and this page is often on neither.
function copy(text) {
  const focused = document.activeElement;
  const holder = document.body.appendChild(element("textarea", {readonly: "", class: "offstage"}, text));
  holder.select();
  const isCopied = document.execCommand("copy");
  holder.remove();
  focused?.focus({preventScroll: true});
  patch(byId("copied"), isCopied ? "Copied" : "This browser refused to copy. Select the text instead.");
  setTimeout(() => patch(byId("copied")), 1500);
}

document.addEventListener("click", ({target}) => {
  const data = target.closest("button")?.dataset;
  if (!data) return;
  if ("copy" in data) copy(data.copy);
  if ("toggle" in data) toggle(data.toggle);
  if ("scope" in data) choose("scope", byId("scope").value = data.scope);
  show();
});

readUrl();
for (const name of ["scope", "sort", "filter"]) {
  const control = byId(name);
  control.value = view[name];
  if (control.selectedIndex === -1) control.selectedIndex = 0;
  for (const event of ["input", "change"]) {
    control.addEventListener(event, () => {
      choose(name, control.value);
      show();
    });
  }
}
poll();
