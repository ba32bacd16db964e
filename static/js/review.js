// The review page. What it shows of the call never changes under the reader; only the standing of the vote does.

import { onKey } from "./keys.js";
import { update, updateRegions } from "./regions.js";
import { onLive, refresher } from "./socket.js";

// A click that was already on its way when something appeared must not approve it.
const SETTLE_MS = 600;
const { call, digest } = document.querySelector("#review").dataset;
const address = `/approvals/${call}`;
const form = document.querySelector("#approve");
const button = form?.querySelector(".approve");
// Someone who came here to decide is told of a new round. Anyone else is simply shown it.
const deciding = document.querySelector("#reject") !== null;
let read = false;
let leaving = false;
let settling;

// A refused vote is answered at the address it was posted to, which cannot be reloaded.
history.replaceState(null, "", address);

function rearm() {
  if (!form) return;
  clearTimeout(settling);
  button.disabled = true;
  form.querySelector("#unread").hidden = read;
  if (read && !document.hidden) settling = setTimeout(() => (button.disabled = false), SETTLE_MS);
}

// The root reaches far above the window, so this also sees an end that was scrolled past in one jump.
const reading = new IntersectionObserver(
  (entries) => {
    read ||= entries.some((entry) => entry.isIntersecting);
    if (read) reading.disconnect();
    rearm();
  },
  { rootMargin: "10000000px 0px 0px" },
);
reading.observe(document.querySelector("#end-of-plan"));
for (const name of ["visibilitychange", "shifted"]) document.addEventListener(name, rearm);

function take(content) {
  if (leaving) return;
  const [old, fresh] = [document, content].map((root) => root.querySelector("#choices"));
  const outdated = content.querySelector("#review").dataset.digest !== digest;
  const otherChoices = old.dataset.mode !== fresh.dataset.mode;
  if (outdated || (otherChoices && fresh.querySelector("[data-open]"))) {
    if (!deciding) return location.replace(address);
    old.hidden = true;
    document.querySelector("#outdated").hidden = false;
  } else {
    if (updateRegions(content).some((region) => region.id !== "neighbours")) rearm();
    if (otherChoices || !deciding) update(old, fresh);
  }
}

const refresh = refresher(() => address, take);
onLive(({ reset, changed, held }) => {
  // Someone who has emptied the queue is offered the next call as it arrives.
  const awaitsNext = held && !document.querySelector("[data-key=j]");
  if (!leaving && (reset || awaitsNext || changed?.includes(call))) refresh();
});
document.addEventListener("submit", (event) => (leaving = !event.defaultPrevented));

// Approving takes a second, deliberate key: this one only leads to the button, or to what must be typed first.
onKey((key) => {
  if (key !== "a") return false;
  (form?.querySelector(":invalid") ?? document.querySelector("#choices :is(.approve, .primary)"))?.focus();
  return true;
});
form?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.repeat) event.preventDefault();
});
