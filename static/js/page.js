// Behaviour that any page asks for with a data attribute.

import { onKey } from "./keys.js";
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

document.addEventListener("keydown", ({ target, key, ctrlKey, metaKey }) => {
  if (key === "Enter" && (ctrlKey || metaKey) && "submitKey" in target.dataset) target.form.requestSubmit();
});

// A control with data-key="x" is pressed by that key, or focused if it takes text.
onKey((key) => {
  const control = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (!control || control.closest("[hidden]")) return false;
  if (control.matches("input:not([type=checkbox]), textarea")) control.focus();
  else control.click();
  return true;
});
