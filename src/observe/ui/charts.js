// The charts over time.
import { OUTCOMES, compact, count, duration, shape, sum, words } from "./common.js";

// A round number not below `value`, whose half is a whole number too.
function axisTop(value) {
  const power = 10 ** Math.max(0, Math.floor(Math.log10(value)));
  return [1.2, 1.6, 2, 3, 4, 6, 8, 10]
    .map((step) => step * power)
    .find((top) => top >= value && top % 2 === 0);
}

// `stackOf` gives a point's [tone, height] pieces from the bottom up.
function chart({ points, step_seconds: step, width, height }, stackOf, format, describe) {
  const [left, top, bottom] = [52, 6, height - 18];
  const slots = Math.max(points.length, 20);
  const slot = (width - left) / slots;
  const stacks = points.map(stackOf);
  const most = axisTop(Math.max(1, ...stacks.map((stack) => sum(stack.map(([, value]) => value)))));
  const y = (value) => bottom - ((bottom - top) * value) / most;
  const text = (x, at, anchor, content) => shape("text", { x, y: at, "text-anchor": anchor }, content);

  const grid = [0, most / 2, most].flatMap((value) => [
    shape("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
    text(left - 6, y(value) + 4, "end", value ? format(value) : "0"),
  ]);
  const columns = stacks.map((stack, index) => {
    const x = width - (points.length - index) * slot;
    let base = 0;
    const pieces = stack
      .filter(([, value]) => value > 0)
      .map(([tone, value]) => {
        base += value;
        return shape("rect", { class: tone, x, y: y(base), width: slot * 0.8, height: bottom - y(value) });
      });
    return shape("g", {}, shape("title", {}, describe(points[index])), ...pieces);
  });
  const ago = `${duration(slots * step * 1000)} ago`;
  return [...grid, ...columns, text(left, height - 2, "start", ago), text(width, height - 2, "end", "now")];
}

export const outcomesAt = (point) =>
  OUTCOMES.filter((tone) => point[tone]).map((tone) => [tone, point[tone]]);
export const trafficChart = (series) =>
  chart(series, outcomesAt, compact.format, (point) =>
    outcomesAt(point)
      .map(([tone, value]) => `${words(tone)}: ${count(value)}`)
      .join("\n"),
  );
export const latencyChart = (series) =>
  chart(
    series,
    ({ mean_ms: mean = 0, max_ms: max = 0 }) => [
      ["mean", mean],
      ["slowest", max - mean],
    ],
    duration,
    (point) => `mean: ${duration(point.mean_ms)}\nslowest: ${duration(point.max_ms)}`,
  );
