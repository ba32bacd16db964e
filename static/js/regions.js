// Parts of a page that follow the server: elements with an id and data-region.

import { showTimes } from "./times.js";

// Times are rewritten in the browser, so they are compared by their moment alone.
const essence = (element) =>
  element.outerHTML
    .replace(/<time datetime="([^"]*)".*?<\/time>/g, "$1")
    .replace(/name="csrfmiddlewaretoken" value="\w*"| open=""/g, "");

// Leaves an element alone, with its focus and its selection, unless it has really changed.
export function update(old, fresh) {
  if (essence(old) === essence(fresh)) return false;
  const opened = [...old.querySelectorAll("details")].map((each) => each.open);
  fresh.querySelectorAll("details").forEach((each, index) => (each.open = opened[index] ?? each.open));
  const controls = (element) => [...element.querySelectorAll("a, button, summary, input")];
  const focused = controls(old).indexOf(document.activeElement);
  showTimes(fresh);
  old.replaceWith(fresh);
  controls(fresh)[focused]?.focus({ preventScroll: true });
  return true;
}

export function updateRegions(content) {
  return [...content.querySelectorAll("[data-region]")].filter((fresh) => {
    const old = document.getElementById(fresh.id);
    return old && update(old, fresh);
  });
}
