// Behaviour that any page asks for with a data attribute.

import { keepTimes } from "./times.js";

keepTimes();

async function copy(button) {
  const source = document.querySelector(button.dataset.copy);
  getSelection().selectAllChildren(source);
  if (!navigator.clipboard) return; // only on https or loopback; the text is at least selected
  await navigator.clipboard.writeText(source.value ?? source.textContent.trim());
  const label = button.textContent;
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = label), 1500);
}

document.addEventListener("click", ({ target }) => {
  const control = target.closest("[data-copy], [data-open], [data-close], [data-back]");
  if (!control) return;
  if ("copy" in control.dataset) copy(control);
  if ("open" in control.dataset) document.querySelector(control.dataset.open).showModal();
  if ("close" in control.dataset) control.closest("dialog").close();
  if ("back" in control.dataset) history.back();
});

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("change", ({ target }) => {
  if (target.form && "autosubmit" in target.form.dataset) target.form.requestSubmit();
});

// A control with data-key="x" is pressed, or focused, by that key.
document.addEventListener("keydown", (event) => {
  const busy = event.target.closest("input:not([type=checkbox]), textarea, select, dialog");
  if (busy || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = document.querySelector(`[data-key="${CSS.escape(event.key)}"]:not([hidden])`);
  if (!control) return;
  event.preventDefault();
  control.focus();
  if (!control.matches("input, select, textarea, [data-focus-only]")) control.click();
});
