// One request, with a timeline of its attempts.
import { clock, count, dollars, dotted, duration, element, name, pill, quiet, words } from "./common.js";

function verdictOf(attempt) {
  if (attempt.kind)
    return { tone: attempt.kind === "skipped" ? "skipped" : attempt.class, text: attempt.kind };
  if (attempt.cancelled) return { tone: "cancelled", text: "cancelled" };
  return attempt.healed ? { tone: "healed", text: "healed" } : { tone: "ok", text: "ok" };
}

// Time runs left to right, but each stretch in which an attempt runs gets some width however short it is, so
// that a call of 2 ms can be read beside a hang of 20 s.
function timeScale(spans) {
  const marks = [...new Set(spans.flatMap(({ start, end }) => [start, end]))].sort((a, b) => a - b);
  const length = marks.at(-1) - marks[0];
  const places = new Map([[marks[0], 0]]);
  let place = 0;
  for (const [index, mark] of marks.slice(1).entries()) {
    const busy = spans.some(({ start, end }) => start < mark && mark <= end);
    place += (mark - marks[index]) / length + (busy ? 0.4 : 0.004);
    places.set(mark, place);
  }
  return (time) => places.get(time) / place;
}

function timeline(request) {
  if (request.attempts.length === 0)
    return element("div", "timeline quiet", words(request.reason ?? "no attempt"));
  // Attempts that took no time, such as skips, still come one after the other.
  const spans = request.attempts.map((attempt, index) => {
    const start = attempt.start_ms + index * 0.004;
    return { attempt, start, end: start + attempt.ms + 0.001 };
  });
  const scale = timeScale(spans);
  const lanes = [];
  for (const { attempt, start, end } of spans) {
    const { tone, text } = verdictOf(attempt);
    const label = `${attempt.cure ? `${attempt.cure} → ` : ""}${text} · `;
    const piece = element("span", tone, label, element("small", "", element("bdi", "", attempt.target)));
    piece.title = `${label}${attempt.target} · ${duration(attempt.ms)}`;
    piece.style.left = `${100 * scale(start)}%`;
    piece.style.width = `${100 * (scale(end) - scale(start))}%`;
    let lane = lanes.find(({ until }) => until <= start);
    if (!lane) lanes.push((lane = { node: element("div", "lane") }));
    lane.until = end;
    lane.node.append(piece);
  }
  return element("div", "timeline", ...lanes.map(({ node }) => node));
}

const itemsOf = ({ first_item: first, items }) =>
  items === 1 ? `item ${first}` : `items ${first} to ${first + items - 1}`;

function usageOf(attempt) {
  const { input_tokens: input, output_tokens: output } = attempt;
  if (input + output === 0) return "";
  return dotted(
    `${attempt.estimated ? "about " : ""}${count(input)} tokens in, ${count(output)} out`,
    attempt.cached_tokens && `${count(attempt.cached_tokens)} cached`,
    attempt.reasoning_tokens && `${count(attempt.reasoning_tokens)} reasoning`,
    `cost ${dollars(attempt.cost_usd)}`,
  );
}

function attemptItem(attempt) {
  const { tone, text } = verdictOf(attempt);
  const notes = dotted(
    attempt.cure && `cure ${attempt.cure}`,
    attempt.items && itemsOf(attempt),
    attempt.status && `HTTP ${attempt.status}`,
    attempt.waited_ms && `waited ${duration(attempt.waited_ms)}`,
    `at ${duration(attempt.start_ms)} for ${duration(attempt.ms)}`,
    usageOf(attempt),
    attempt.note,
    attempt.adjustments?.join(", "),
    attempt.schema_paths?.join(", "),
  );
  return element("li", "", name(attempt.target, "span"), pill(tone, text), quiet(notes));
}

function partTree(parts = []) {
  const items = parts.map((part) =>
    element(
      "li",
      "",
      element("span", "", itemsOf(part)),
      part.at_fault ? pill("failed", "at fault") : "",
      quiet(`attempt ${part.attempts.join(", ")}`),
      partTree(part.parts),
    ),
  );
  return items.length ? element("ul", "parts", ...items) : "";
}

function requestDetail(request) {
  const facts = dotted(
    request.id,
    request.dialect,
    request.stream && "stream",
    request.route && `route ${request.route}`,
    request.client && `client ${request.client}`,
    request.caller_request_id && `x-request-id ${request.caller_request_id}`,
    request.trace_id && `trace ${request.trace_id}`,
    "cost_usd" in request && `cost ${dollars(request.cost_usd)}`,
    request.failed_items && `failed items ${request.failed_items.join(", ")}`,
    request.note,
  );
  const attempts = element("ol", "", ...request.attempts.map(attemptItem));
  return element("div", "detail", quiet(facts), attempts, partTree(request.parts));
}

export function requestRow(request) {
  const summary = element(
    "summary",
    "",
    quiet(clock(request.time)),
    element("div", "", name(request.model ?? "–"), quiet(request.client ?? "")),
    pill(request.outcome),
    quiet(String(request.status)),
    timeline(request),
    quiet(duration(request.ms)),
  );
  const row = element("details", "", summary, requestDetail(request));
  Object.assign(row.dataset, { id: request.id, time: request.time });
  return row;
}
