// Reads /stats every second and draws it.
import { $, OUTCOMES, clock, count, dotted, duration, element, legend, nothing, pill } from "./common.js";
import {
  allowanceTable,
  cureBars,
  failureBars,
  learnedTable,
  pathBars,
  splitNote,
  targetTable,
  tiles,
  trafficTable,
} from "./figures.js";
import { latencyChart, outcomesAt, trafficChart } from "./charts.js";
import { requestRow } from "./requests.js";
import { keptNote, showRequests } from "./list.js";

const POLL_MS = 1000;

// A part is drawn again only when its data has changed, which keeps selections and tooltips alive.
const drawn = new Map();
function draw(selector, data, build) {
  const fingerprint = JSON.stringify(data);
  if (drawn.get(selector) === fingerprint) return;
  drawn.set(selector, fingerprint);
  $(selector).replaceChildren(...build(data));
}

let stats;
let readAt;
let rangeWasChosen = false;
let paused = false;

function renderCharts() {
  const isQuiet =
    stats.total.requests > 0 && stats.series.seconds.points.every((point) => outcomesAt(point).length === 0);
  if (!rangeWasChosen) $("#range").value = isQuiet ? "minutes" : "seconds";
  for (const [selector, build] of [
    ["#traffic", trafficChart],
    ["#latency", latencyChart],
  ]) {
    const { width, height } = $(selector).getBoundingClientRect();
    draw(selector, { ...stats.series[$("#range").value], width, height }, build);
  }
}

function render(wasAskedFor) {
  if (!stats) return;
  $("main").hidden = false;
  const route = Object.hasOwn(stats.routes, $("#scope").value) ? $("#scope").value : "";
  const figures = route ? stats.routes[route] : stats.total;
  draw("#scope", Object.keys(stats.routes), (names) => [
    new Option("All routes", ""),
    ...names.map((label) => new Option(label, label, false, label === route)),
  ]);
  $("#process").textContent = dotted(
    stats.version,
    `up ${duration(stats.uptime_seconds * 1000)}`,
    stats.only_client ? `only the traffic of ${stats.only_client}` : `${stats.requests_in_flight} in flight`,
    stats.lines_dropped?.log && `${count(stats.lines_dropped.log)} log lines dropped`,
    stats.spans?.dropped && `${count(stats.spans.dropped)} spans dropped`,
  );

  const inScope = (item) => !route || (item.route ?? "(none)") === route;
  const routes = Object.entries(stats.routes);
  const paths = routes
    .filter(([key]) => inScope({ route: key }))
    .map(([key, own]) => [key, own.schema_paths]);
  const targets = Object.entries(figures.targets ?? stats.targets).map(([key, own]) => [
    key,
    { ...stats.targets[key], ...own },
  ]);
  draw("#hints", stats.hints.filter(inScope).slice(0, 3), (hints) =>
    hints.map(({ message }) => element("div", "hint", message)),
  );
  draw("#tiles", figures, tiles);
  draw("#failures", figures, failureBars);
  draw("#cures", figures.cures, cureBars);
  draw("#splits", figures.splits, splitNote);
  draw("#paths", paths, pathBars);
  draw("#targets", targets, targetTable);
  draw("#learned", targets, learnedTable);
  draw("#routes", routes, trafficTable("Route"));
  draw("#clients", Object.entries(stats.clients), trafficTable("Client"));
  draw("#allowances", stats.allowances, allowanceTable);
  renderCharts();

  const isWanted = (request) =>
    inScope(request) && !($("#troubled").checked && request.outcome === "first_try");
  showRequests(stats.recent.filter(isWanted), wasAskedFor);
  $("#kept").textContent = keptNote(stats.kept);
}

// Figures that are not live must not pass for live ones, wherever the page is scrolled to.
function showConnection(tone, text) {
  draw("#connection", [tone, text], () => [pill(tone, text)]);
  $("#stale").hidden = tone === "ok" || !stats;
  $("#stale").className = tone;
  draw("#stale", [text, stats && tone !== "ok"], () => [
    `Not live (${text}). These figures are from ${clock(readAt)}.`,
  ]);
}

function askForKey(wasRefused) {
  sessionStorage.removeItem("key");
  stats = undefined;
  $("main").hidden = true;
  $("#recent-rows").replaceChildren();
  $("#found").replaceChildren();
  $("#login").hidden = false;
  $("#login-error").textContent = wasRefused ? "That key was refused." : "";
  $("#key").focus();
  showConnection("cancelled", "locked");
}

// Gives the status, which is 0 if there was no reply, and the JSON of a success.
async function get(path) {
  const key = sessionStorage.getItem("key");
  try {
    const headers = key ? { authorization: `Bearer ${key}` } : {};
    const reply = await fetch(path, { headers, cache: "no-store", signal: AbortSignal.timeout(5000) });
    return { status: reply.status, body: reply.ok && (await reply.json()) };
  } catch {
    return { status: 0 };
  }
}

async function refresh() {
  const { status, body } = await get("stats");
  const hasKey = Boolean(sessionStorage.getItem("key"));
  if (status === 401 || (status === 403 && hasKey)) return askForKey(hasKey);
  if (paused) return;
  if (!body) return showConnection("failed", status ? `/stats answers ${status}` : "not reachable");
  [stats, readAt] = [body, Date.now()];
  showConnection("ok", "live");
  render(false);
}

async function poll() {
  try {
    if (!paused && !document.hidden && $("#login").hidden) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

// What is found stays until the search changes, also once Backstop has forgotten it.
async function search() {
  const typed = $("#search").value;
  const id = typed.replace(/^\s*x-(backstop-)?request-id:/i, "").trim();
  if (!id) return $("#found").replaceChildren();
  const { status, body } = await get(`stats/requests/${encodeURIComponent(id)}`);
  if ($("#search").value !== typed) return;
  if (body) return $("#found").replaceChildren(Object.assign(requestRow(body), { open: true }));
  $("#found").replaceChildren(
    ...nothing(status === 404 ? "No request that is still kept has this id." : "The search failed."),
  );
}

$("#login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", $("#key").value.trim());
  $("#login").reset();
  $("#login").hidden = true;
  refresh();
});
$("#pause").addEventListener("click", ({ target }) => {
  paused = !paused;
  target.textContent = paused ? "Resume" : "Pause";
  if (paused) showConnection("cancelled", "paused");
});
$("#search").addEventListener("input", search);
$("#search").addEventListener("keydown", ({ key }) => key === "Enter" && search());
$("#held").addEventListener("click", () => render(true));
$("#scope").addEventListener("change", () => render(true));
$("#troubled").addEventListener("change", () => render(true));
$("#range").addEventListener("change", () => {
  rangeWasChosen = true;
  renderCharts();
});
window.addEventListener("resize", () => render(false));
$("#traffic-legend").append(...legend(OUTCOMES));
$("#class-legend").append(...legend(["transport", "schema", "other"]));
$("#latency-legend").append(...legend(["mean", "slowest"]));
poll();
