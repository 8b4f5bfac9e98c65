"use strict";

/** @param {HTMLElement} filter */
function applyFilter(filter) {
  const inputs = Array.from(filter.querySelectorAll("input"));
  const statuses = inputs.filter((input) => input.checked).map((input) => input.value);
  const search = inputs.find((input) => input.type === "search");
  const words = (search ? search.value : "").toLowerCase().split(/\s+/);
  for (const cause of document.querySelectorAll("details")) {
    if (!cause.dataset.status) continue;
    const text = `${cause.textContent} ${cause.dataset.names}`.toLowerCase();
    cause.hidden = !statuses.includes(cause.dataset.status) || !words.every((word) => text.includes(word));
  }
}

/** @param {HTMLButtonElement} button */
function copyCommand(button) {
  const command = button.previousElementSibling;
  const selection = window.getSelection();
  if (!command || !selection) return;
  // navigator.clipboard is missing where a ticket system serves the file over plain HTTP.
  selection.selectAllChildren(command);
  button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
}

const filterBar = document.getElementById("filter");
if (filterBar) {
  filterBar.hidden = false;
  filterBar.addEventListener("input", () => applyFilter(filterBar));
  applyFilter(filterBar);
}
for (const button of document.querySelectorAll("button")) {
  button.hidden = false;
  button.addEventListener("click", () => copyCommand(button));
}
