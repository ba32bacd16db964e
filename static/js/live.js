// The live view's feed. Rows are keyed by id, and ids sort by time.

import { update, updateRegions } from "./regions.js";
import { onLive, parse } from "./socket.js";
import { showTimes } from "./times.js";

const feed = document.querySelector("[data-feed]");
const body = feed.querySelector("tbody");
const pause = document.querySelector("#pause");
const held = document.querySelector("#held-back");
const length = Number(feed.dataset.length);

// What the feed should show, and which of it is not drawn yet. Both are bounded, however long a pause lasts.
const wanted = new Map([...body.rows].map((row) => [row.id, null]));
const paused = () => pause.ariaPressed === "true";
let pointing = false;

function take({ reset, changed, rows }) {
  if (reset) wanted.clear();
  for (const id of changed ?? []) wanted.delete(id);
  for (const [id, html] of rows) wanted.set(id, html);
  for (const id of [...wanted.keys()].sort().slice(0, -length)) wanted.delete(id);
}

// While the pointer or the focus is on a row, rows change in place, and none arrives or leaves.
function draw() {
  const still = paused() || pointing || body.querySelector(":focus-visible");
  let waiting = 0;
  for (const [id, html] of wanted) {
    const old = document.getElementById(id);
    if (html === null) continue;
    if (paused() || (still && !old)) {
      waiting += !old;
      continue;
    }
    const row = parse(html).firstElementChild;
    if (old) update(old, row);
    else insert(row);
    wanted.set(id, null);
  }
  if (!still) for (const row of [...body.rows]) if (!wanted.has(row.id)) row.remove();
  held.textContent = waiting ? `${waiting}${waiting < length ? "" : "+"} new` : "";
  feed.querySelector(".empty").hidden = body.rows.length > 0;
}

function insert(row) {
  let next = body.firstElementChild;
  while (next && next.id > row.id) next = next.nextElementSibling;
  showTimes(row);
  body.insertBefore(row, next);
}

onLive((message) => {
  if (message.panels && !paused()) updateRegions(parse(message.panels));
  if (!message.rows) return;
  take(message);
  draw();
});

pause.addEventListener("click", () => {
  pause.ariaPressed = String(!paused());
  draw();
});

for (const [name, over] of [["pointermove", true], ["pointerleave", false]]) {
  body.addEventListener(name, (event) => {
    pointing = over && event.pointerType === "mouse";
    if (!over) draw();
  });
}
