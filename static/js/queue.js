// The queue. Rows change where they are; none arrives or leaves until the reviewer asks.

import { onKey } from "./keys.js";
import { update, updateRegions } from "./regions.js";
import { onLive, refresher } from "./socket.js";
import { showTimes } from "./times.js";

const MOST_ROWS = 200;
const body = document.querySelector("#queue tbody");
const arrivals = document.querySelector("#arrivals");
const rejectChosen = document.querySelector("#reject-chosen");
const chooseAll = document.querySelector("#choose-all");
const boxes = (selector = "") => [...body.querySelectorAll(`input${selector}`)];
let waiting = [];

function address() {
  const url = new URL(location);
  for (const row of [...body.rows].slice(0, MOST_ROWS)) url.searchParams.append("shown", row.id);
  return url;
}

function take(content) {
  updateRegions(content);
  // A box's value holds its digest, so a call that has changed comes back unselected.
  const chosen = new Set(boxes(":checked").map((box) => box.value));
  waiting = [];
  for (const fresh of [...content.querySelector("#queue tbody").rows]) {
    const old = document.getElementById(fresh.id);
    if (old) update(old, fresh);
    else if (!fresh.matches(".gone")) waiting.push(fresh);
  }
  for (const box of boxes()) box.checked = chosen.has(box.value);
  if (body.rows.length) showButtons();
  else admit();
}

function admit() {
  for (const row of body.querySelectorAll(".gone")) row.remove();
  waiting.forEach((row) => showTimes(row));
  body.append(...waiting.splice(0));
  showButtons();
}

function showButtons() {
  const chosen = boxes(":checked").length;
  arrivals.hidden = !waiting.length;
  arrivals.textContent = `Show ${waiting.length} new`;
  rejectChosen.hidden = !chosen;
  rejectChosen.textContent = `Reject ${chosen} selected`;
  chooseAll.checked = chosen > 0 && chosen === boxes().length;
}

const refresh = refresher(address, take, 1000);
onLive(({ reset, held, changed }) => {
  // A plan's row names the first of its calls that waits.
  const known = (id) => [...body.rows, ...waiting].some((row) => row.id === id || row.dataset.call === id);
  if (reset || held || changed?.some(known)) refresh();
});

arrivals.addEventListener("click", admit);
body.addEventListener("change", showButtons);
chooseAll.addEventListener("change", () => {
  for (const box of boxes()) box.checked = chooseAll.checked;
  showButtons();
});

const current = () => document.activeElement.closest("#queue tbody tr");

onKey(
  (key) => {
    const step = { j: "nextElementSibling", k: "previousElementSibling" }[key];
    if (step) (current() ? current()[step] : body.rows[0])?.querySelector("a").focus();
    return step;
  },
  { repeats: true },
);

onKey((key) => {
  const box = current()?.querySelector("input");
  if (!box || !(key === "x" || (key === "r" && rejectChosen.hidden))) return false;
  box.click();
  if (key === "r") rejectChosen.click();
  return true;
});

const ask = document.querySelector("#ask-to-notify");
ask.hidden = window.Notification?.permission !== "default";
ask.addEventListener("click", async () => {
  ask.hidden = (await Notification.requestPermission()) !== "default";
});
