// What every signed-in page keeps current: the count of waiting calls, and the freezes in force.

import { updateRegions } from "./regions.js";
import { connect, onLive, refresher } from "./socket.js";

const title = document.title;
const badge = document.querySelector("#pending");
let known = Number(badge?.dataset.count);

function showCount(count) {
  badge.textContent = count ? (count > 999 ? "999+" : count) : "";
  document.title = count ? `(${count}) ${title}` : title;
}

// It names no call, since a lock screen may show it. One tag, so that many tabs raise one notification.
function notify(count) {
  if (window.Notification?.permission !== "granted" || document.hasFocus()) return;
  const body = count === 1 ? "A call is waiting for approval." : `${count} calls are waiting for approval.`;
  new Notification("Secondkey", { body, tag: "pending", icon: "/static/icon.svg" }).onclick = () => open("/approvals/");
}

const refreshFreezes = refresher(
  () => "/freezes/banner",
  (content) => updateRegions(content).length && document.dispatchEvent(new Event("shifted")),
);

onLive(({ pending, reset }) => {
  if (reset) refreshFreezes();
  if (!badge || pending === undefined || pending === known) return;
  showCount(pending);
  const grew = pending > known;
  known = pending;
  if (grew) notify(pending);
});

if (badge) showCount(known);
connect();
