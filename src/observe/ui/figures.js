// The tiles, bar lists and tables.
import {
  OUTCOMES,
  count,
  duration,
  element,
  name,
  nothing,
  percent,
  pill,
  quiet,
  sum,
  words,
} from "./common.js";

const RESCUES = ["healed", "retried", "repaired", "fallback"];

function bar(...parts) {
  const pieces = parts.map(([tone, share]) => {
    const piece = Object.assign(element("i", tone), { title: `${words(tone)}: ${percent(share)}` });
    piece.style.width = `${100 * share}%`;
    return piece;
  });
  return element("div", "bar", ...pieces);
}

const outcomeBar = ({ outcomes, requests }) =>
  bar(...OUTCOMES.map((tone) => [tone, outcomes[tone] / (requests || 1)]));
const tokensOf = ({ input, output }) => input + output;

export function tiles({ outcomes, tokens, ...figures }) {
  const tile = (title, value, note, tone = "") =>
    element("div", "card", quiet(title), element("b", tone, value), quiet(note));
  const rescued = sum(RESCUES.map((outcome) => outcomes[outcome]));
  const latency = figures.latency_ms;
  return [
    tile("Requests", count(figures.requests), `${figures.mean_attempts?.toFixed(2) ?? "–"} attempts each`),
    tile("Succeeded", percent(figures.success_rate), `${percent(figures.first_try_rate)} at the first try`),
    tile("Rescued", count(rescued), "would have failed", rescued ? "ok" : ""),
    tile(
      "Failed",
      count(outcomes.failed),
      `and ${count(outcomes.rejected)} rejected`,
      outcomes.failed ? "failed" : "",
    ),
    tile("Median latency", duration(latency?.p50), `p99 ${duration(latency?.p99)}`),
    tile(
      "Tokens delivered",
      count(tokensOf(tokens.delivered)),
      `${count(tokensOf(tokens.discarded))} discarded`,
    ),
  ];
}

// Each row is [label, tone, share, note].
function barList(rows, whenEmpty) {
  if (rows.length === 0) return nothing(whenEmpty);
  return rows.flatMap(([label, tone, share, note]) => [name(label), bar([tone, share]), quiet(note)]);
}

const shareNote = (entry) => `${count(entry.count)} · ${percent(entry.share)}`;

export function failureBars(failures) {
  const rows = Object.entries(failures)
    .sort(([, a], [, b]) => b.count - a.count)
    .map(([kind, failure]) => [kind, failure.class, failure.share, shareNote(failure)]);
  return barList(rows, "No attempt has failed.");
}

export function cureBars(cures) {
  const rows = Object.entries(cures)
    .sort(([, a], [, b]) => b.tried - a.tried)
    .map(([cure, { tried, worked }]) => [cure, "ok", worked / tried, `${count(worked)} of ${count(tried)}`]);
  return barList(rows, "No cure has been needed.");
}

export const pathBars = (paths) =>
  barList(
    paths.map((entry) => [entry.path, "schema", entry.share, shareNote(entry)]),
    "No answer has broken its schema.",
  );

// `columns` maps each heading to a function of a row's figures.
function table(firstHeading, rows, columns) {
  const line = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  return [
    line("th", [firstHeading, ...Object.keys(columns)]),
    ...Object.entries(rows).map(([label, row]) =>
      line("td", [name(label), ...Object.values(columns).map((of) => of(row))]),
    ),
  ];
}

const TOKEN_COLUMNS = {
  "Tokens delivered": ({ tokens }) => count(tokensOf(tokens.delivered)),
  Discarded: ({ tokens }) => count(tokensOf(tokens.discarded)),
};
const failedAttempts = ({ failures }) =>
  sum(Object.entries(failures).map(([kind, failure]) => (kind === "skipped" ? 0 : failure.count)));
const CIRCUITS = { closed: "circuit closed", half_open: "probing", open: "circuit open" };

export const targetTable = (targets) =>
  table("Target", targets, {
    Health: ({ circuit }) => pill(circuit, CIRCUITS[circuit]),
    "Failures in a row": (target) => count(target.failures_in_a_row),
    Attempts: (target) => count(target.attempts),
    Failed: (target) => percent(failedAttempts(target) / target.attempts),
    Median: (target) => duration(target.attempt_latency_ms?.p50),
    p99: (target) => duration(target.attempt_latency_ms?.p99),
    ...TOKEN_COLUMNS,
  });

export const routeTable = (routes) =>
  table("Route", routes, {
    Outcomes: outcomeBar,
    Requests: (route) => count(route.requests),
    "First try": (route) => percent(route.first_try_rate),
    Succeeded: (route) => percent(route.success_rate),
    "Mean attempts": (route) => route.mean_attempts?.toFixed(2) ?? "–",
    Median: (route) => duration(route.latency_ms?.p50),
    p99: (route) => duration(route.latency_ms?.p99),
    ...TOKEN_COLUMNS,
  });
