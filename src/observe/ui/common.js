// Names come from callers and models, so all text goes into the page as text nodes, never as markup.

export const OUTCOMES = [
  "first_try",
  "healed",
  "retried",
  "repaired",
  "fallback",
  "resumed",
  "split",
  "failed",
  "abandoned",
  "rejected",
];

export const $ = (selector) => document.querySelector(selector);
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
export const sum = (numbers) => numbers.reduce((total, number) => total + (number ?? 0), 0);
export const words = (name) => name.replaceAll("_", " ");
export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
export const count = (number) => (number < 1e5 ? number.toLocaleString("en") : compact.format(number));

export function percent(share) {
  if (!Number.isFinite(share)) return "–";
  // One failure among thousands must not be shown as 100%.
  return `${Math.min(Math.round(share * 1000), share < 1 ? 999 : 1000) / 10}%`;
}

export function dollars(amount) {
  if (amount === undefined || amount === null) return "unknown";
  const digits = amount > 0 && amount < 1 ? { maximumSignificantDigits: 3 } : {};
  return amount.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

export function duration(ms) {
  if (!Number.isFinite(ms)) return "–";
  const [unit, size] = [
    ["d", 864e5],
    ["h", 36e5],
    ["min", 6e4],
    ["s", 1e3],
  ].find(([, least]) => ms >= least) ?? ["ms", 1];
  return `${Number((ms / size).toFixed(ms / size < 10 ? 1 : 0))} ${unit}`;
}

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

export function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

export const quiet = (text) => element("span", "quiet", text);
export const pill = (tone, text = words(tone)) => element("span", `pill ${tone}`, text);
export const name = (text, tag = "div") => element(tag, "name", text);
export const dotted = (...texts) => texts.filter(Boolean).join(" · ");
export const nothing = (text) => [element("p", "nothing", text)];
export const legend = (tones) => tones.map((tone) => element("span", tone, element("i"), words(tone)));
