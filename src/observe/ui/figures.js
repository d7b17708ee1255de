// The tiles, bar lists and tables.
import {
  OUTCOMES,
  count,
  dollars,
  dotted,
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

const SHARES = { first_try: "First try", rescued: "Rescued", failed: "Failed", abandoned: "Abandoned" };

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
const admitted = ({ requests, outcomes }) => requests - outcomes.rejected;

// A sum that leaves out calls of unknown price is a lower bound.
const cost = ({ cost_usd: amounts, unpriced_attempts: unpriced }, part) =>
  (unpriced && amounts[part] ? "≥ " : "") + dollars(amounts[part]);
const tokenCount = ({ tokens, token_details: details }, fate) =>
  (details.estimated && tokensOf(tokens[fate]) ? "≈ " : "") + count(tokensOf(tokens[fate]));

export function tiles(figures) {
  const tile = (title, value, note, tone = "") =>
    element("div", "card", quiet(title), element("b", tone, value), quiet(note));
  const { shares, unanswered, latency_ms: latency } = figures;
  const all = admitted(figures);
  const shareTiles = Object.entries(SHARES).map(([tone, title]) => {
    const requests = Math.round(shares[tone] * all);
    return tile(title, percent(shares[tone]), `${count(requests)} of ${count(all)}`, requests ? tone : "");
  });
  return [
    tile(
      "Got nothing",
      `${count(unanswered)} of ${count(all)}`,
      `and ${count(figures.outcomes.rejected)} rejected`,
      unanswered ? "failed" : "",
    ),
    ...shareTiles,
    tile("Median latency", duration(latency?.p50), `p99 ${duration(latency?.p99)}`),
    tile(
      "Tokens delivered",
      tokenCount(figures, "delivered"),
      `${tokenCount(figures, "discarded")} discarded`,
    ),
    tile(
      "Cost",
      cost(figures, "total"),
      figures.cost_usd.total === null ? "no price is set" : `${cost(figures, "discarded")} discarded`,
    ),
  ];
}

// Each row is [label, tone, share, note].
function barList(rows, whenEmpty) {
  if (rows.length === 0) return nothing(whenEmpty);
  return rows.flatMap(([label, tone, share, note]) => [name(label), bar([tone, share]), quiet(note)]);
}

export function failureBars({ failures, attempts_cancelled: cancelled }) {
  const kinds = Object.entries({ ...failures, cancelled: { class: "cancelled", count: cancelled } });
  const all = sum(kinds.map(([, kind]) => kind.count));
  const rows = kinds
    .filter(([, kind]) => kind.count > 0)
    .sort(([, a], [, b]) => b.count - a.count)
    .map(([label, kind]) => [
      label,
      kind.class,
      kind.count / all,
      dotted(count(kind.count), percent(kind.count / all)),
    ]);
  return barList(rows, "No attempt has failed.");
}

export function cureBars(cures) {
  const rows = Object.entries(cures)
    .sort(([, a], [, b]) => b.tried - a.tried)
    .map(([cure, { tried, worked }]) => [cure, "ok", worked / tried, `${count(worked)} of ${count(tried)}`]);
  return barList(rows, "No cure has been needed.");
}

export function pathBars(routes) {
  const worst = routes
    .flatMap(([route, paths]) => paths.map((entry) => ({ route, ...entry })))
    .sort((a, b) => b.count - a.count)
    .slice(0, 10);
  const rows = worst.map((entry) => [
    `${entry.route} ${entry.path}`,
    "schema",
    entry.count / worst[0].count,
    count(entry.count),
  ]);
  return barList(rows, "No answer has broken its schema.");
}

// Each row is [label, figures], and `columns` maps each heading to a function of those figures.
function table(firstHeading, rows, columns) {
  if (rows.length === 0) return [];
  const line = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  return [
    line("th", [firstHeading, ...Object.keys(columns)]),
    ...rows.map(([label, row]) => line("td", [name(label), ...Object.values(columns).map((of) => of(row))])),
  ];
}

const SPENDING_COLUMNS = {
  Tokens: (row) => tokenCount(row, "delivered"),
  "Tokens discarded": (row) => tokenCount(row, "discarded"),
  Cost: (row) => cost(row, "total"),
  "Cost discarded": (row) => cost(row, "discarded"),
};
const failedAttempts = ({ failures }) =>
  sum(Object.entries(failures).map(([kind, failure]) => (kind === "skipped" ? 0 : failure.count)));

function healthPill({ circuit, health, last_miss: cause }) {
  if (circuit === "open") return pill("failing", "circuit open");
  if (circuit === "half_open") return pill("failing", "circuit open, will retry");
  return pill(health, cause ? `${health}: ${words(cause)}` : health);
}

export const targetTable = (targets) =>
  table("Target", targets, {
    Health: healthPill,
    "Misses in a row": (target) => count(target.misses_in_a_row),
    Attempts: (target) => count(target.attempts),
    Failed: (target) => percent(failedAttempts(target) / target.attempts),
    Cancelled: (target) => percent(target.attempts_cancelled / target.attempts),
    Median: (target) => duration(target.attempt_latency_ms?.p50),
    p99: (target) => duration(target.attempt_latency_ms?.p99),
    ...SPENDING_COLUMNS,
  });

// Of routes or of clients.
export const trafficTable = (heading) => (rows) =>
  table(heading, rows, {
    Outcomes: outcomeBar,
    Requests: (row) => count(row.requests),
    ...Object.fromEntries(
      Object.entries(SHARES).map(([key, title]) => [title, (row) => percent(row.shares[key])]),
    ),
    "Mean attempts": (row) => row.mean_attempts?.toFixed(2) ?? "–",
    Median: (row) => duration(row.latency_ms?.p50),
    ...SPENDING_COLUMNS,
  });

const rate = (number, unit) => number && `${count(Math.round(number))} ${unit}`;
const thresholdLine = ({ route, kind, before_output_ms: before, within_output_ms: within }) =>
  element("div", "", `${duration(before)} / ${duration(within)} `, quiet(dotted(route, kind)));
const hasLearned = ([, target]) =>
  target.hedge_thresholds?.length ||
  target.hedges.started ||
  target.waited_ms ||
  target.queued ||
  target.requests_per_minute ||
  target.tokens_per_minute;

export const learnedTable = (targets) =>
  table("Target", targets.filter(hasLearned), {
    "Hedge after a silence before / within output": (target) =>
      element("div", "", ...(target.hedge_thresholds ?? []).map(thresholdLine)),
    "Hedges won": ({ hedges }) => `${count(hedges.won)} of ${count(hedges.started)}`,
    "Hedges cost": ({ hedges }) =>
      dotted(`${count(hedges.tokens)} tokens`, hedges.cost_usd && dollars(hedges.cost_usd)),
    "Paced, a minute": (target) =>
      dotted(rate(target.requests_per_minute, "requests"), rate(target.tokens_per_minute, "tokens")) || "–",
    Queued: (target) => target.queued ?? "–",
    "Waited in all": (target) => duration(target.waited_ms),
  });

const amount = (allowance, key) => (allowance.name === "budget_usd" ? dollars : count)(allowance[key]);
export const allowanceTable = (allowances) =>
  table(
    "Client",
    allowances.map((allowance) => [allowance.client ?? "(all traffic)", allowance]),
    {
      Left: ({ remaining, limit }) => bar([remaining > limit / 10 ? "ok" : "failed", remaining / limit]),
      Limit: (allowance) => words(allowance.name),
      Remaining: (allowance) => `${amount(allowance, "remaining")} of ${amount(allowance, "limit")}`,
      "Resets in": (allowance) => duration(allowance.resets_in_seconds * 1000),
    },
  );

export const splitNote = ({ parts, items_at_fault: atFault, failed_items: failed }) =>
  parts
    ? [
        `Batches were split into ${count(parts)} parts. Items at fault: ${count(atFault)}. Failed everywhere: ${count(failed)}.`,
      ]
    : [];
