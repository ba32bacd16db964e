// Single keys act only when nothing is being typed, and never because one is held down.

export function onKey(listener, { repeats = false } = {}) {
  document.addEventListener("keydown", (event) => {
    const typing = event.target.closest("input:not([type=checkbox]), textarea, select, dialog");
    if (typing || (event.repeat && !repeats) || event.ctrlKey || event.metaKey || event.altKey) return;
    if (listener(event.key)) event.preventDefault();
  });
}
