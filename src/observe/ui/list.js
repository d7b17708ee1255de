// The live list of requests. A row is made once and never moved, so focus and open rows survive.
import { $, count, duration } from "./common.js";
import { requestRow } from "./requests.js";

// Rows that move cannot be read, clicked or tabbed through. A finger does not hover before it taps, so on a
// touch screen it is enough that the list can be seen.
function isInUse(list) {
  if (list.children.length === 0) return false;
  if (list.scrollTop > 0 || list.querySelector(":focus-visible")) return true;
  if (matchMedia("(hover: hover)").matches) return list.matches(":hover");
  const { top, bottom } = list.getBoundingClientRect();
  return top < innerHeight && bottom > 0;
}

// `wasAskedFor` is true when the user wants another list, and false when it is only time that has passed.
export function showRequests(requests, wasAskedFor) {
  const list = $("#recent-rows");
  const rows = new Map([...list.children].map((row) => [row.dataset.id, row]));
  const arrivals = requests.filter(({ id }) => !rows.has(id));
  const isHeld = !wasAskedFor && isInUse(list);
  $("#held").hidden = !isHeld || arrivals.length === 0;
  $("#held").textContent = `List held: show ${count(arrivals.length)} newer`;
  if (isHeld) return;

  const wanted = new Set(requests.map(({ id }) => id));
  for (const [id, row] of rows) {
    if (!wanted.has(id) && (wasAskedFor || !row.open)) row.remove();
  }
  for (const request of arrivals.reverse()) {
    const older = [...list.children].find((row) => row.dataset.time <= request.time);
    list.insertBefore(requestRow(request), older ?? null);
  }
  if (wasAskedFor) list.scrollTop = 0;
  $("#recent .nothing").hidden = list.children.length > 0;
}

export function keptNote({ failed, rescued, first_try: firstTry, rejected }) {
  const back = ({ seconds }) => duration(Math.max(seconds, 1) * 1000);
  const all = failed.requests + rescued.requests + firstTry.requests + rejected.requests;
  return `${count(all)} requests can be found by id. Failures go back ${back(failed)}, rescues ${back(rescued)} and first tries ${back(firstTry)}.`;
}
