// Reads /stats every second and draws it.
import { OUTCOMES, count, duration, element, legend, nothing, pill } from "./common.js";
import { cureBars, failureBars, pathBars, routeTable, targetTable, tiles } from "./figures.js";
import { latencyChart, outcomesAt, trafficChart } from "./charts.js";
import { requestRow } from "./requests.js";

const POLL_MS = 1000;
const $ = (selector) => document.querySelector(selector);

// A part is drawn again only when its data has changed, which keeps selections and tooltips alive.
const drawn = new Map();
function draw(selector, data, build) {
  const fingerprint = JSON.stringify(data);
  if (drawn.get(selector) === fingerprint) return;
  drawn.set(selector, fingerprint);
  $(selector).replaceChildren(...build(data));
}

let stats;
let rangeWasChosen = false;
let paused = false;

function render() {
  if (!stats) return;
  $("main").hidden = false;
  const route = Object.hasOwn(stats.routes, $("#scope").value) ? $("#scope").value : "";
  const figures = route ? stats.routes[route] : stats.total;
  draw("#scope", Object.keys(stats.routes), (names) => [
    new Option("All routes", ""),
    ...names.map((label) => new Option(label, label, false, label === route)),
  ]);
  const dropped = stats.lines_dropped.log ? ` · ${count(stats.lines_dropped.log)} log lines dropped` : "";
  $("#process").textContent =
    `${stats.version} · up ${duration(stats.uptime_seconds * 1000)} · ${stats.requests_in_flight} in flight${dropped}`;

  const inScope = (item) => !route || (item.route ?? "(none)") === route;
  draw("#hints", stats.hints.filter(inScope), (hints) =>
    hints.map(({ message }) => element("div", "hint", message)),
  );
  draw("#tiles", figures, tiles);
  draw("#failures", figures.failures, failureBars);
  draw("#cures", figures.cures, cureBars);
  draw("#paths", figures.schema_paths, pathBars);
  const targets = Object.entries(figures.targets ?? stats.targets);
  draw(
    "#targets",
    Object.fromEntries(targets.map(([key, own]) => [key, { ...stats.targets[key], ...own }])),
    targetTable,
  );
  draw("#routes", stats.routes, routeTable);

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

  // Rows that move cannot be clicked.
  if ($("#recent details:hover") && matchMedia("(hover: hover)").matches) return;
  const recent = stats.recent.filter(
    (request) => inScope(request) && !($("#troubled").checked && request.outcome === "first_try"),
  );
  draw("#recent", recent, (requests) =>
    requests.length ? requests.map(requestRow) : nothing("No requests yet."),
  );
}

const showConnection = (tone, text) => draw("#connection", [tone, text], () => [pill(tone, text)]);

function askForKey(wasRefused) {
  sessionStorage.removeItem("key");
  stats = undefined;
  $("main").hidden = true;
  $("#login").hidden = false;
  $("#login-error").textContent = wasRefused ? "That key was refused." : "";
  $("#key").focus();
  showConnection("cancelled", "locked");
}

async function refresh() {
  const key = sessionStorage.getItem("key");
  try {
    const headers = key ? { authorization: `Bearer ${key}` } : {};
    const reply = await fetch("stats", { headers, cache: "no-store", signal: AbortSignal.timeout(10_000) });
    if (reply.status === 401 || (reply.status === 403 && key)) return askForKey(Boolean(key));
    if (!reply.ok) return showConnection("failed", `/stats answers ${reply.status}`);
    stats = await reply.json();
  } catch {
    return showConnection("failed", "not reachable");
  }
  if (paused) return;
  showConnection("ok", "live");
  render();
}

async function poll() {
  try {
    if (!paused && !document.hidden && $("#login").hidden) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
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
$("#range").addEventListener("change", () => (rangeWasChosen = true));
document.addEventListener("change", render);
window.addEventListener("resize", render);
$("#traffic-legend").append(...legend(OUTCOMES));
$("#class-legend").append(...legend(["transport", "schema", "other"]));
$("#latency-legend").append(...legend(["mean", "slowest"]));
poll();
