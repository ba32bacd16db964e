// Keeps a page current: with one call, named by data-follow, or with any call if it names none.

import { updateRegions } from "./regions.js";
import { onLive, refresher } from "./socket.js";

const call = document.querySelector("[data-follow]").dataset.follow;
const refresh = refresher(() => location.href, updateRegions, call ? 250 : 2000);

onLive(({ reset, changed }) => {
  // Replacing text that is selected would lose the selection.
  if (!getSelection().isCollapsed) return;
  if (reset || (call ? changed?.includes(call) : changed)) refresh();
});
