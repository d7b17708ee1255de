// Draws /stats. Names come from callers and models, so all text goes in as text nodes, never as markup.
'use strict';

const OUTCOMES = ['first_try', 'healed', 'retried', 'repaired', 'fallback', 'failed', 'abandoned', 'rejected'];
const RESCUES = ['healed', 'retried', 'repaired', 'fallback'];
const POLL_MS = 1000;

const $ = (selector) => document.querySelector(selector);
const sum = (numbers) => numbers.reduce((total, number) => total + (number ?? 0), 0);
const words = (name) => name.replaceAll('_', ' ');
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
const count = (number) => (number < 1e5 ? number.toLocaleString('en') : compact.format(number));
// Rounded down, so that one failure in a million is not shown as 100%.
const percent = (share) => (Number.isFinite(share) ? `${Math.floor(share * 1000 + 1e-9) / 10}%` : '–');

function duration(ms) {
  if (!Number.isFinite(ms)) return '–';
  const [unit, size] = [['d', 864e5], ['h', 36e5], ['min', 6e4], ['s', 1e3]].find(([, least]) => ms >= least) ?? ['ms', 1];
  return `${Number((ms / size).toFixed(ms / size < 10 ? 1 : 0))} ${unit}`;
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

const quiet = (text) => element('span', 'quiet', text);
const pill = (tone, text = words(tone)) => element('span', `pill ${tone}`, text);
const name = (text, tag = 'div') => Object.assign(element(tag, 'name', text), { title: text });
const nothing = (text) => [element('p', 'nothing', text)];
const legend = (tones) => tones.map((tone) => element('span', tone, element('i'), words(tone)));

// A part is drawn again only when its data has changed, which keeps selections and tooltips alive.
const drawn = new Map();
function draw(selector, data, build) {
  const fingerprint = JSON.stringify(data);
  if (drawn.get(selector) === fingerprint) return;
  drawn.set(selector, fingerprint);
  $(selector).replaceChildren(...build(data));
}

// Figures

function bar(...parts) {
  const pieces = parts.map(([tone, share]) => {
    const piece = Object.assign(element('i', tone), { title: `${words(tone)}: ${percent(share)}` });
    piece.style.width = `${100 * share}%`;
    return piece;
  });
  return element('div', 'bar', ...pieces);
}

const outcomeBar = ({ outcomes, requests }) => bar(...OUTCOMES.map((tone) => [tone, outcomes[tone] / (requests || 1)]));
const tokensOf = ({ input, output }) => input + output;

function tiles({ outcomes, tokens, ...figures }) {
  const tile = (title, value, note, tone = '') =>
    element('div', 'card', quiet(title), element('b', tone, value), quiet(note));
  const rescued = sum(RESCUES.map((outcome) => outcomes[outcome]));
  const latency = figures.latency_ms;
  return [
    tile('Requests', count(figures.requests), `${figures.mean_attempts?.toFixed(2) ?? '–'} attempts each`),
    tile('Succeeded', percent(figures.success_rate), `${percent(figures.first_try_rate)} at the first try`),
    tile('Rescued', count(rescued), 'would have failed', rescued ? 'ok' : ''),
    tile('Failed', count(outcomes.failed), `and ${count(outcomes.rejected)} rejected`, outcomes.failed ? 'failed' : ''),
    tile('Median latency', duration(latency?.p50), `p99 ${duration(latency?.p99)}`),
    tile('Tokens delivered', count(tokensOf(tokens.delivered)), `${count(tokensOf(tokens.discarded))} discarded`),
  ];
}

// Each row is [label, tone, share, note].
function barList(rows, whenEmpty) {
  if (rows.length === 0) return nothing(whenEmpty);
  return rows.flatMap(([label, tone, share, note]) => [name(label), bar([tone, share]), quiet(note)]);
}

const shareNote = (entry) => `${count(entry.count)} · ${percent(entry.share)}`;

function failureBars(failures) {
  const rows = Object.entries(failures)
    .sort(([, a], [, b]) => b.count - a.count)
    .map(([kind, failure]) => [kind, failure.class, failure.share, shareNote(failure)]);
  return barList(rows, 'No attempt has failed.');
}

function cureBars(cures) {
  const rows = Object.entries(cures)
    .sort(([, a], [, b]) => b.tried - a.tried)
    .map(([cure, { tried, worked }]) => [cure, 'ok', worked / tried, `${count(worked)} of ${count(tried)}`]);
  return barList(rows, 'No cure has been needed.');
}

const pathBars = (paths) =>
  barList(paths.map((entry) => [entry.path, 'schema', entry.share, shareNote(entry)]), 'No answer has broken its schema.');

// `columns` maps each heading to a function of a row's figures.
function table(firstHeading, rows, columns) {
  const line = (tag, cells) => element('tr', '', ...cells.map((cell) => element(tag, '', cell)));
  return [
    line('th', [firstHeading, ...Object.keys(columns)]),
    ...Object.entries(rows).map(([label, row]) => line('td', [name(label), ...Object.values(columns).map((of) => of(row))])),
  ];
}

const TOKEN_COLUMNS = {
  'Tokens delivered': ({ tokens }) => count(tokensOf(tokens.delivered)),
  Discarded: ({ tokens }) => count(tokensOf(tokens.discarded)),
};
const failedAttempts = ({ failures }) =>
  sum(Object.entries(failures).map(([kind, failure]) => (kind === 'skipped' ? 0 : failure.count)));
const CIRCUITS = { closed: 'circuit closed', half_open: 'probing', open: 'circuit open' };

const targetTable = (targets) =>
  table('Target', targets, {
    Health: ({ circuit }) => pill(circuit, CIRCUITS[circuit]),
    'Failures in a row': (target) => count(target.failures_in_a_row),
    Attempts: (target) => count(target.attempts),
    Failed: (target) => percent(failedAttempts(target) / target.attempts),
    Median: (target) => duration(target.attempt_latency_ms?.p50),
    p99: (target) => duration(target.attempt_latency_ms?.p99),
    ...TOKEN_COLUMNS,
  });

const routeTable = (routes) =>
  table('Route', routes, {
    Outcomes: outcomeBar,
    Requests: (route) => count(route.requests),
    'First try': (route) => percent(route.first_try_rate),
    Succeeded: (route) => percent(route.success_rate),
    'Mean attempts': (route) => route.mean_attempts?.toFixed(2) ?? '–',
    Median: (route) => duration(route.latency_ms?.p50),
    p99: (route) => duration(route.latency_ms?.p99),
    ...TOKEN_COLUMNS,
  });

// Charts

// The least of 2, 4, 6, 8 or 10 times a power of ten that is not below `value`, so that its half is round too.
function axisTop(value) {
  const power = 10 ** Math.max(0, Math.floor(Math.log10(value)));
  return power * [2, 4, 6, 8, 10].find((step) => step * power >= value);
}

// `stackOf` gives a point's [tone, height] pieces from the bottom up.
function chart({ points, step_seconds: step, width, height }, stackOf, format, describe) {
  const [left, top, bottom] = [46, 6, height - 18];
  const slots = Math.max(points.length, 20);
  const slot = (width - left) / slots;
  const stacks = points.map(stackOf);
  const most = axisTop(Math.max(1, ...stacks.map((stack) => sum(stack.map(([, value]) => value)))));
  const y = (value) => bottom - ((bottom - top) * value) / most;
  const text = (x, at, anchor, content) => shape('text', { x, y: at, 'text-anchor': anchor }, content);

  const grid = [0, most / 2, most].flatMap((value) => [
    shape('line', { x1: left, x2: width, y1: y(value), y2: y(value) }),
    text(left - 6, y(value) + 4, 'end', value ? format(value) : '0'),
  ]);
  const columns = stacks.map((stack, index) => {
    const x = width - (points.length - index) * slot;
    let base = 0;
    const pieces = stack.filter(([, value]) => value > 0).map(([tone, value]) => {
      base += value;
      return shape('rect', { class: tone, x, y: y(base), width: slot * 0.8, height: bottom - y(value) });
    });
    return shape('g', {}, shape('title', {}, describe(points[index])), ...pieces);
  });
  const ago = `${duration(slots * step * 1000)} ago`;
  return [...grid, ...columns, text(left, height - 2, 'start', ago), text(width, height - 2, 'end', 'now')];
}

const outcomesAt = (point) => OUTCOMES.filter((tone) => point[tone]).map((tone) => [tone, point[tone]]);
const trafficChart = (series) =>
  chart(series, outcomesAt, compact.format, (point) =>
    outcomesAt(point).map(([tone, value]) => `${words(tone)}: ${count(value)}`).join('\n'));
const latencyChart = (series) =>
  chart(
    series,
    ({ mean_ms: mean = 0, max_ms: max = 0 }) => [['mean', mean], ['slowest', max - mean]],
    duration,
    (point) => `mean: ${duration(point.mean_ms)}\nslowest: ${duration(point.max_ms)}`,
  );

// Recent requests

function verdictOf(attempt) {
  if (attempt.kind) return { tone: attempt.kind === 'skipped' ? 'skipped' : attempt.class, text: attempt.kind };
  if (attempt.cancelled) return { tone: 'cancelled', text: 'cancelled' };
  return attempt.healed ? { tone: 'healed', text: 'healed' } : { tone: 'ok', text: 'ok' };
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
  if (request.attempts.length === 0) return quiet(words(request.reason ?? 'no attempt'));
  // Attempts that took no time, such as skips, still come one after the other.
  const spans = request.attempts.map((attempt, index) => {
    const start = attempt.start_ms + index * 0.004;
    return { attempt, start, end: start + attempt.ms + 0.001 };
  });
  const scale = timeScale(spans);
  const lanes = [];
  for (const { attempt, start, end } of spans) {
    const { tone, text } = verdictOf(attempt);
    const label = `${attempt.cure ? `${attempt.cure} → ` : ''}${text} · ${attempt.target}`;
    const piece = Object.assign(element('span', tone, label), { title: `${label} · ${duration(attempt.ms)}` });
    piece.style.left = `${100 * scale(start)}%`;
    piece.style.width = `${100 * (scale(end) - scale(start))}%`;
    let lane = lanes.find(({ until }) => until <= start);
    if (!lane) lanes.push((lane = { node: element('div', 'lane') }));
    lane.until = end;
    lane.node.append(piece);
  }
  return element('div', 'timeline', ...lanes.map(({ node }) => node));
}

function requestDetail(request) {
  const facts = [request.id, request.dialect, request.stream && 'stream', request.route && `route ${request.route}`,
    request.client && `client ${request.client}`, request.trace_id && `trace ${request.trace_id}`];
  const items = request.attempts.map((attempt) => {
    const { tone, text } = verdictOf(attempt);
    const notes = [attempt.cure && `cure ${attempt.cure}`, attempt.status && `HTTP ${attempt.status}`,
      `at ${duration(attempt.start_ms)} for ${duration(attempt.ms)}`,
      `${count(attempt.input_tokens)} tokens in, ${count(attempt.output_tokens)} out`, attempt.note,
      attempt.schema_paths?.join(', ')];
    return element('li', '', name(attempt.target, 'span'), pill(tone, text), quiet(notes.filter(Boolean).join(' · ')));
  });
  return element('div', 'detail', quiet(facts.filter(Boolean).join(' · ')), element('ol', '', ...items));
}

const expanded = new Set();
function requestRow(request) {
  const summary = element('summary', '',
    quiet(new Date(request.time).toLocaleTimeString('en-GB')), name(request.model ?? '–'), pill(request.outcome),
    quiet(String(request.status)), timeline(request), quiet(duration(request.ms)));
  const row = element('details', '', summary, requestDetail(request));
  row.open = expanded.has(request.id);
  row.addEventListener('toggle', () => expanded[row.open ? 'add' : 'delete'](request.id));
  return row;
}

// The page

let stats;
let rangeWasChosen = false;
let paused = false;

function render() {
  if (!stats) return;
  $('main').hidden = false;
  const route = Object.hasOwn(stats.routes, $('#scope').value) ? $('#scope').value : '';
  const figures = route ? stats.routes[route] : stats.total;
  draw('#scope', Object.keys(stats.routes), (names) => [
    new Option('All routes', ''),
    ...names.map((label) => new Option(label, label, false, label === route)),
  ]);
  const dropped = stats.lines_dropped.log ? ` · ${count(stats.lines_dropped.log)} log lines dropped` : '';
  $('#process').textContent =
    `${stats.version} · up ${duration(stats.uptime_seconds * 1000)} · ${stats.requests_in_flight} in flight${dropped}`;

  const inScope = (item) => !route || (item.route ?? '(none)') === route;
  draw('#hints', stats.hints.filter(inScope), (hints) => hints.map(({ message }) => element('div', 'hint', message)));
  draw('#tiles', figures, tiles);
  draw('#failures', figures.failures, failureBars);
  draw('#cures', figures.cures, cureBars);
  draw('#paths', figures.schema_paths, pathBars);
  const targets = Object.entries(figures.targets ?? stats.targets);
  draw('#targets', Object.fromEntries(targets.map(([key, own]) => [key, { ...stats.targets[key], ...own }])), targetTable);
  draw('#routes', stats.routes, routeTable);

  const isQuiet = stats.total.requests > 0 && stats.series.seconds.points.every((point) => outcomesAt(point).length === 0);
  if (!rangeWasChosen) $('#range').value = isQuiet ? 'minutes' : 'seconds';
  for (const [selector, build] of [['#traffic', trafficChart], ['#latency', latencyChart]]) {
    const { width, height } = $(selector).getBoundingClientRect();
    draw(selector, { ...stats.series[$('#range').value], width, height }, build);
  }

  const recent = stats.recent.filter((request) => inScope(request) && !($('#troubled').checked && request.outcome === 'first_try'));
  draw('#recent', recent, (requests) => (requests.length ? requests.map(requestRow) : nothing('No requests yet.')));
}

const showConnection = (tone, text) => draw('#connection', [tone, text], () => [pill(tone, text)]);

function askForKey(wasRefused) {
  sessionStorage.removeItem('key');
  stats = undefined;
  $('main').hidden = true;
  $('#login').hidden = false;
  $('#login-error').textContent = wasRefused ? 'That key was refused.' : '';
  $('#key').focus();
  showConnection('cancelled', 'locked');
}

async function refresh() {
  const key = sessionStorage.getItem('key');
  try {
    const headers = key ? { authorization: `Bearer ${key}` } : {};
    const reply = await fetch('stats', { headers, cache: 'no-store', signal: AbortSignal.timeout(10_000) });
    if (reply.status === 401 || (reply.status === 403 && key)) return askForKey(Boolean(key));
    if (!reply.ok) return showConnection('failed', `/stats answers ${reply.status}`);
    stats = await reply.json();
  } catch {
    return showConnection('failed', 'not reachable');
  }
  if (paused) return;
  showConnection('ok', 'live');
  render();
}

async function poll() {
  try {
    if (!paused && !document.hidden && $('#login').hidden) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

$('#login').addEventListener('submit', (event) => {
  event.preventDefault();
  sessionStorage.setItem('key', $('#key').value.trim());
  $('#login').reset();
  $('#login').hidden = true;
  refresh();
});
$('#pause').addEventListener('click', ({ target }) => {
  paused = !paused;
  target.textContent = paused ? 'Resume' : 'Pause';
  if (paused) showConnection('cancelled', 'paused');
});
$('#range').addEventListener('change', () => (rangeWasChosen = true));
document.addEventListener('change', render);
window.addEventListener('resize', render);
$('#traffic-legend').append(...legend(OUTCOMES));
$('#latency-legend').append(...legend(['mean', 'slowest']));
poll();
