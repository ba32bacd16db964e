// The review page. What it shows of the call never changes under the reader; only the standing of the vote does.

import { onKey } from "./keys.js";
import { watchReading } from "./reading.js";
import { update, updateRegions } from "./regions.js";
import { onLive, refresher } from "./socket.js";

// A click that was already on its way when something appeared must not approve it.
const SETTLE_MS = 600;
const TOAST_MS = 6000;
const { call, digest, address } = document.querySelector("#review").dataset;
const decided = document.querySelector("#decided")?.dataset.call;
const form = document.querySelector("#approve");
const buttons = [...document.querySelectorAll(".approve")];
const unread = document.querySelector("#unread");
// Someone who came here to decide is told of a new round. Anyone else is simply shown it.
const deciding = document.querySelector("#reject") !== null;
let read = false;
let leaving = false;
let settling;

function addressWith(parameters) {
  const url = new URL(address, location);
  for (const [name, value] of Object.entries(parameters)) if (value) url.searchParams.set(name, value);
  return url;
}

// A refused vote is answered at the address it was posted to, which cannot be reloaded.
history.replaceState(null, "", address);

function arm(isArmed) {
  for (const button of buttons) button.disabled = !isArmed;
}

function rearm() {
  if (!form) return;
  clearTimeout(settling);
  arm(false);
  const isFree = !document.querySelector("#obstacle[data-blocks]");
  if (read && isFree && !document.hidden) settling = setTimeout(() => arm(true), SETTLE_MS);
}

if (form) {
  const bar = buttons[0].closest(".buttons");
  const bottomEdge = () => (getComputedStyle(bar).position === "fixed" ? bar.getBoundingClientRect().top : innerHeight);
  const offer = setTimeout(() => (unread.hidden = false), SETTLE_MS);
  const showUnseen = watchReading(bottomEdge, () => {
    clearTimeout(offer);
    read = unread.hidden = true;
    rearm();
  });
  unread.addEventListener("click", showUnseen);
}
for (const name of ["visibilitychange", "shifted"]) document.addEventListener(name, rearm);

// The toast comes back when its call moves on, and stays if that went wrong.
let fading;
function fadeToast() {
  const toast = document.querySelector("#decided");
  clearTimeout(fading);
  if (!toast) return;
  toast.parentElement.hidden = false;
  if (!toast.querySelector(".bad, .odd")) fading = setTimeout(() => (toast.parentElement.hidden = true), TOAST_MS);
}
fadeToast();

function take(content) {
  if (leaving) return;
  const [old, fresh] = [document, content].map((root) => root.querySelector("#choices"));
  const outdated = content.querySelector("#review").dataset.digest !== digest;
  const otherChoices = old.dataset.mode !== fresh.dataset.mode;
  if (outdated || (otherChoices && fresh.querySelector("[data-open]"))) {
    if (!deciding) return location.replace(addressWith({ checked: 1, decided }));
    old.hidden = true;
    document.querySelector("#outdated").hidden = false;
  } else {
    const moved = updateRegions(content).map((region) => region.id);
    if (moved.includes("decided")) fadeToast();
    if (moved.some((id) => !["neighbours", "decided", "freshness"].includes(id))) rearm();
    if (otherChoices || !deciding) update(old, fresh);
  }
}

const refresh = refresher(() => addressWith({ decided }), take);
onLive(({ reset, changed, held }) => {
  // Someone who has emptied the queue is offered the next call as it arrives.
  const awaitsNext = held && !document.querySelector("[data-key=j]");
  // Any call may be a row of the plan in the toast.
  const followsPlan = changed && document.querySelector("#decided[data-under-way]");
  // A freeze is announced as a reset.
  if (!leaving && (reset || awaitsNext || followsPlan || changed?.some((id) => [call, decided].includes(id)))) refresh();
});
document.addEventListener("submit", (event) => (leaving = !event.defaultPrevented));

// Approving takes a second, deliberate key: this one only leads to the button, or to what must be typed first.
onKey((key) => {
  if (key !== "a") return false;
  (form?.querySelector(":invalid") ?? document.querySelector("#choices :is(.approve, .primary)"))?.focus();
  return true;
});
document.querySelector("#choices").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.repeat) event.preventDefault();
});
