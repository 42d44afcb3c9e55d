// Keys are users' bytes: they reach the page only as text nodes, never as markup.
"use strict";

const POLL_MS = 1000;
const SILENT_MS = 4000;
const MOST_ROWS = 500;
const STATE_HINTS = {
  cached: "Answered from memory",
  write: "A write: every request reaches Redis",
  uncacheable: "A read that is never cached, or whose reply is an error",
  excluded: "A rule has cache: false",
  no_room: "Raise cache_count or cache_bytes",
  churning: "Written too often for caching to pay; see consistency: eventual",
};

const byId = (id) => document.getElementById(id);
const count = (number) => Math.round(number).toLocaleString("en");
const percent = (share) => `${Math.floor(share * 1000) / 10}%`;
const clock = (unixMs) => new Date(unixMs).toLocaleTimeString("en-GB");

function bytes(number) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(number, 1)) / 3));
  return `${(number / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB"][power]}`;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Each line is a class and its points, with x and y from 0 to 1.
function drawing(lines) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const svg = make("svg");
  svg.setAttribute("viewBox", "0 0 1 1");
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("aria-hidden", "true");
  for (const [className, points] of lines) {
    const line = svg.appendChild(make("polyline"));
    line.setAttribute("class", className);
    line.setAttribute("points", points.map(([x, y]) => `${x},${1 - y}`).join(" "));
  }
  return svg;
}

function sparkline(trend) {
  const top = Math.max(1, ...trend);
  return drawing([["", trend.map((qps, i) => [1 - (trend.length - 1 - i) / 59, qps / top])]]);
}

function showChart(id, points, top, topText, series) {
  const end = points.length ? points.at(-1).at_ms : Date.now();
  const span = Math.max(60000, points.length ? end - points[0].at_ms : 0);
  const lines = series.map(([className, value]) =>
    [className, points.map((point) => [1 - (end - point.at_ms) / span, value(point) / top])]);
  const caption = (...texts) =>
    element("div", {className: "quiet"}, ...texts.map((text) => element("span", {}, text)));
  byId(id).replaceChildren(caption(topText), drawing(lines), caption(clock(end - span), clock(end)));
}

function showTraffic(stats, points) {
  const hitRate = (point) => (point.qps ? Math.min(1, point.hit_qps / point.qps) : 0);
  const peak = Math.max(10, ...points.map((point) => point.qps));
  const step = 10 ** Math.floor(Math.log10(peak)) / 2;
  const top = Math.ceil(peak / step) * step;
  byId("qps").textContent = count(stats.qps);
  byId("hit-rate").textContent = points.at(-1)?.qps ? percent(hitRate(points.at(-1))) : "–";
  byId("cache-size").textContent =
    `${count(stats.cache.entries)} of ${count(stats.config.cache_count)} entries, ${bytes(stats.cache.bytes)}`;
  showChart("requests-chart", points, top, count(top),
    [["backend", (point) => Math.max(0, point.qps - point.hit_qps)], ["", (point) => point.qps]]);
  showChart("hit-chart", points, 1, "100%", [["good", hitRate]]);
}

function showShards(backends) {
  const top = Math.max(1, ...backends.map((backend) => backend.qps));
  byId("shards").replaceChildren(...backends.flatMap((backend) => {
    const load = element("div", {className: "load"});
    load.style.width = `${100 * backend.qps / top}%`;
    return [element("span", {title: backend.address}, backend.name), load,
      backend.state === "down" ? element("span", {className: "number bad", title: backend.last_error}, "down")
        : element("span", {className: "number"}, `${count(backend.qps)}/s`)];
  }));
}

function showAlerts(active) {
  // Left alone while they are the same, so that a screen reader says each once.
  const signature = JSON.stringify(active);
  if (byId("alerts").dataset.signature === signature) return;
  byId("alerts").dataset.signature = signature;
  byId("alerts").replaceChildren(...active.map((alert) =>
    element("li", {}, alert.message, element("small", {}, `raised at ${clock(alert.raised_ms)}`))));
  document.title = active.length ? `(${active.length}) heatsink` : "heatsink";
}

const clientsOf = (row) =>
  (row.top_clients ?? []).slice(0, 3).map((top) => `${top.client} ${Math.round(100 * top.share)}%`).join(", ");
const stateOf = (row) => element("span",
  {className: row.state === "cached" ? "good" : "bad", title: STATE_HINTS[row.state]}, row.state);

// Unless it says otherwise, a column is for the local scope only.
const COLUMNS = [
  {field: "cmd", title: "Command", className: "command", fleet: true},
  {field: "db", title: "DB", className: "number", fleet: true},
  {field: "backend", title: "Shard", fleet: true},
  {field: "state", title: "State", show: stateOf},
  {field: "qps", title: "Requests/s", className: "number", show: (row) => count(row.qps), fleet: true},
  {field: "members", title: "Instances", className: "number", fleet: true, local: false},
  {field: "trend", title: "Last minute", show: (row) => sparkline(row.trend), rank: (row) => row.qps - (row.trend[0] ?? 0)},
  {field: "hit_rate", title: "Hits", className: "number", show: (row) => percent(row.hit_rate)},
  {field: "bytes_per_second", title: "Traffic", className: "number", show: (row) => `${bytes(row.bytes_per_second)}/s`},
  {field: "hot_since_ms", title: "Hot since", show: (row) => clock(row.hot_since_ms)},
  {field: "top_clients", title: "Top clients", className: "clients", show: clientsOf, rank: clientsOf},
];

const table = {scope: "local", rows: [], stats: null, sortBy: "qps", descending: true};
const columnsShown = () => COLUMNS.filter((column) => column[table.scope] ?? table.scope === "local");

function showColumns() {
  byId("columns").replaceChildren(...columnsShown().map((column) => {
    const onclick = () => {
      table.descending = table.sortBy === column.field ? !table.descending : column.className === "number";
      table.sortBy = column.field;
      showRows();
    };
    return element("th", {id: `by-${column.field}`, className: column.className ?? ""},
      element("button", {onclick}, column.title));
  }));
}

function noteFor(shown) {
  const {config, requests} = table.stats;
  if (table.rows.length === 0 && requests === 0) {
    return `No requests yet. Point your Redis clients at ${config.listen || config.tls_listen}.`;
  }
  if (table.rows.length === 0) {
    return `Nothing is hot. A command is listed once it passes ${count(config.min_qps)} requests a second; ` +
      "lower min_qps to see more. Earlier episodes are under history.";
  }
  if (shown === 0) return "No hot command matches. Clear the filter to see them all.";
  return table.rows.length === MOST_ROWS ? `These are of the ${MOST_ROWS} hottest; /hotkeys has the rest.` : "";
}

function showRows() {
  if (!table.stats) return;
  const columns = columnsShown();
  const sorted = columns.find((column) => column.field === table.sortBy) ?? columns.find((column) => column.field === "qps");
  const rank = sorted.rank ?? ((row) => row[sorted.field]);
  const wanted = byId("filter").value.trim().toLowerCase();
  const rows = table.rows
    .filter((row) => [row.cmd, row.backend, row.state, ...(row.top_clients ?? []).map((top) => top.client)]
      .join("\n").toLowerCase().includes(wanted))
    .sort((a, b) => ((rank(a) > rank(b)) - (rank(a) < rank(b))) * (table.descending ? -1 : 1));
  for (const column of columns) {
    byId(`by-${column.field}`).ariaSort = column !== sorted ? null : table.descending ? "descending" : "ascending";
  }
  byId("rows").replaceChildren(...rows.map((row) => element("tr", {}, ...columns.map((column) =>
    element("td", {className: column.className ?? ""}, column.show ? column.show(row) : String(row[column.field]))))));
  byId("note").textContent = noteFor(rows.length);
}

async function get(route) {
  // Spelled out, since fetch() refuses an address that has a password in it.
  const response = await fetch(new URL(route, location.origin + location.pathname), {signal: AbortSignal.timeout(SILENT_MS)});
  if (response.status === 401) throw new Error("The password has changed. Reload this page to give the new one.");
  if (!response.ok) throw new Error(`heatsink says: ${(await response.json()).error}. Look at its log.`);
  return response.json();
}

async function refresh() {
  const [stats, timeline, alerts] = await Promise.all(["stats", "timeline", "alerts", "healthz"].map(get));
  const scope = stats.fleet ? byId("scope").value : "local";
  const hot = await get(`hotkeys?scope=${scope}&trend=true&limit=${MOST_ROWS}`);
  byId("scope").hidden = !stats.fleet;
  byId("about").textContent = [stats.version, stats.config.listen || stats.config.tls_listen, stats.config.mode,
    `${count(stats.clients)} clients`, ...(stats.fleet ? [`fleet of ${stats.fleet.members}`] : [])].join(" · ");
  showAlerts(alerts.active);
  showTraffic(stats, timeline.points);
  showShards(stats.backends);
  const isNewScope = scope !== table.scope;
  Object.assign(table, {scope, stats, rows: hot.hotkeys});
  if (isNewScope) showColumns();
  // Redrawing would end a selection, and with it the chance to copy a key.
  if (isNewScope || getSelection().isCollapsed || !byId("rows").contains(getSelection().anchorNode)) showRows();
}

async function poll() {
  let trouble = "";
  try {
    await refresh();
  } catch (error) {
    trouble = error.name === "Error" ? error.message
      : `heatsink is not answering at ${location.host}. Check that it is running, and look at its log.`;
    trouble += table.stats ? ` The figures below are from ${clock(table.stats.updated_ms)}.` : "";
    trouble += " This page keeps trying.";
  }
  if (byId("disconnected").textContent !== trouble) byId("disconnected").textContent = trouble;
  byId("disconnected").hidden = !trouble;
  document.querySelector("main").classList.toggle("outdated", Boolean(trouble));
  setTimeout(poll, POLL_MS);
}

byId("filter").oninput = showRows;
showColumns();
poll();
