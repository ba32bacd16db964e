// A plan's page: what the ticks add up to, and which rows an untick cancels.

import { updateRegions } from "./regions.js";
import { onLive, refresher } from "./socket.js";

// A click that was already on its way when something changed must not approve it.
const SETTLE_MS = 600;
const TOAST_MS = 6000;
const MOST_SPANS = 4;
const { plan, onward } = document.querySelector("#plan").dataset;
const address = `/approvals/${plan}${onward}`;
const { needs, currencies } = JSON.parse(document.querySelector("#facts").textContent);
const rows = [...document.querySelectorAll("#rows tr[data-live]")];
rows.sort((one, other) => one.dataset.number - other.dataset.number);
const boxes = new Map(rows.flatMap((row) => [...row.querySelectorAll(".tick input")].map((box) => [row, box])));
const form = document.querySelector("#approve");
const button = document.querySelector("#approve-ticked");
const all = document.querySelector("#all");
const lastOdd = document.querySelector("#odd tr:last-child");
let read = !lastOdd;
let ticked = [];
let leaving = false;
let settling;

// A refused vote is answered at the address it was posted to, which cannot be reloaded.
history.replaceState(null, "", address);

const toast = document.querySelector("#decided")?.parentElement;
if (toast && !toast.querySelector(".bad, .odd")) setTimeout(() => (toast.hidden = true), TOAST_MS);

const count = (list) => list.length.toLocaleString("en");

function money(units, currency) {
  const [symbol, decimals] = currencies[currency];
  const [size, scale] = [units < 0n ? -units : units, 10n ** BigInt(decimals)];
  const fraction = decimals ? `.${String(size % scale).padStart(decimals, "0")}` : "";
  const number = (size / scale).toLocaleString("en") + fraction;
  return (units < 0n ? "-" : "") + (symbol ? symbol + number : `${number} ${currency}`);
}

function total(list) {
  const sums = new Map();
  for (const { dataset } of list.filter((row) => row.dataset.currency)) {
    sums.set(dataset.currency, (sums.get(dataset.currency) ?? 0n) + BigInt(dataset.units));
  }
  return [...sums].map(([currency, units]) => money(units, currency)).join(" and ");
}

// "rows 2 and 5 to 9", or only how many if that would be long.
function named(list) {
  const spans = [];
  for (const number of list.map((row) => Number(row.dataset.number))) {
    if (spans.at(-1)?.[1] === number - 1) spans.at(-1)[1] = number;
    else spans.push([number, number]);
  }
  if (spans.length > MOST_SPANS) return `${count(list)} rows`;
  const words = spans.map(([first, last]) => (first === last ? `${first}` : `${first} to ${last}`));
  return `${list.length === 1 ? "row" : "rows"} ${new Intl.ListFormat("en").format(words)}`;
}

// For each row that will not run, the unticked row that is the cause.
function causes(unticked) {
  const lost = new Map(unticked.map((row) => [row.id, row]));
  for (const [id, earlier] of needs) {
    const needed = earlier.find((each) => lost.has(each));
    if (needed && !lost.has(id)) lost.set(id, lost.get(needed));
  }
  return lost;
}

function recount() {
  const unticked = [...boxes.keys()].filter((row) => !boxes.get(row).checked);
  const lost = causes(unticked);
  const cancelled = rows.filter((row) => lost.has(row.id) && lost.get(row.id) !== row);
  ticked = [...boxes.keys()].filter((row) => !lost.has(row.id));
  for (const row of rows) {
    const cause = lost.get(row.id);
    const fate = cause === row ? "Will be rejected." : cause ? `Will be cancelled: it needs row ${cause.dataset.number}.` : "";
    row.classList.toggle("lost", Boolean(cause));
    row.querySelector(".fate").textContent = fate;
  }
  if (all) [all.checked, all.indeterminate] = [!unticked.length, 0 < unticked.length && unticked.length < boxes.size];
  if (!form) return;
  const consequence = document.querySelector("#consequence");
  consequence.hidden = !unticked.length;
  consequence.textContent = `This rejects ${named(unticked)}${cancelled.length ? `, and cancels ${named(cancelled)}` : ""}.`;
  button.textContent = [`Approve ${count(ticked)}`, total(ticked)].filter(Boolean).join(" · ");
  form.elements.only.value = ticked.map((row) => row.id).join(" ");
  form.elements.exclude.value = unticked.map((row) => row.id).join(" ");
  rearm();
}

function rearm() {
  if (!form) return;
  clearTimeout(settling);
  button.disabled = true;
  document.querySelector("#unread").hidden = read;
  if (read && ticked.length && !document.hidden) settling = setTimeout(() => (button.disabled = false), SETTLE_MS);
}

// The root reaches far above the window, and stops short of the buttons that cover its bottom on a phone.
const reading = new IntersectionObserver(
  (entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    read = true;
    reading.disconnect();
    rearm();
  },
  { rootMargin: "10000000px 0px -120px" },
);
if (lastOdd) reading.observe(lastOdd);
for (const name of ["visibilitychange", "shifted"]) document.addEventListener(name, rearm);

document.querySelector("#rows").addEventListener("change", ({ target }) => {
  if (target === all) for (const box of boxes.values()) box.checked = all.checked;
  recount();
});
recount();

const shown = { ...document.querySelector("#counts").dataset };

function take(content) {
  if (leaving) return;
  const now = content.querySelector("#counts").dataset;
  if (now.inspecting !== shown.inspecting) return location.replace(address);
  updateRegions(content);
  if (now.inspecting === "yes" || now.waiting === shown.waiting) return;
  if (!boxes.size) return location.replace(address);
  document.querySelector("#choices").hidden = true;
  document.querySelector("#outdated").hidden = false;
}

const refresh = refresher(() => `/approvals/${plan}/standing`, take, 1000);
onLive(({ reset, changed }) => {
  if (!leaving && (reset || changed?.some((id) => document.getElementById(id)))) refresh();
});
document.addEventListener("submit", (event) => (leaving = !event.defaultPrevented));
form?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.repeat) event.preventDefault();
});
