"use strict";
// Handlers sit on the document, so they also serve the parts that the dashboard loads later.

function sortBy(button) {
  const head = button.closest("th");
  const was = head.ariaSort;
  const numeric = head.closest("table").tBodies[0].rows[0].cells[head.cellIndex].matches(".number");
  for (const other of head.parentElement.cells) other.ariaSort = null;
  head.ariaSort = (was ? was === "ascending" : numeric) ? "descending" : "ascending";
  sortRows(head);
}

function sortRows(head) {
  const body = head.closest("table").tBodies[0];
  const sign = head.ariaSort === "ascending" ? 1 : -1;
  const order = (a, b) => {
    if (!a.matches(".number")) return sign * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    const [x, y] = [a.dataset.value, b.dataset.value];
    return x && y ? sign * (x - y) : !x - !y;
  };
  body.append(...[...body.rows].sort((a, b) => order(a.cells[head.cellIndex], b.cells[head.cellIndex])));
}

/** A text as it is searched: in lower case, and with the signs that a keyboard has. */
const searchable = (text) => text.toLowerCase().replaceAll("≥", ">=").replaceAll("≤", "<=").replaceAll("−", "-");

function filterRows(browser) {
  const typed = browser.querySelector("input").value.trim();
  const words = searchable(typed).split(/\s+|([<>]=?)/).filter(Boolean);
  const filters = [...browser.querySelectorAll("select")].filter((select) => select.value);
  const rows = [...browser.querySelector("tbody").rows];
  for (const row of rows) {
    const cells = [...row.cells].slice(0, 3).map((cell) => cell.textContent);
    const text = searchable([...cells, row.dataset.status].join(" "));
    const chosen = filters.every((select) => select.value === "=" + row.dataset[select.dataset.filter]);
    row.hidden = !chosen || !words.every((word) => text.includes(word));
  }
  const count = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
  const terms = [typed && `“${typed}”`, ...filters.map((select) => select.selectedOptions[0].text)].filter(Boolean);
  browser.querySelector("output").value = count;
  browser.querySelector(".filtered").textContent = terms.length ? `Only ${count} rules: ${terms.join(", ")}.` : "";
}

/** Make the tables show what their controls say, after those were restored or the rows replaced. */
function applyControls() {
  document.querySelectorAll("th[aria-sort]").forEach(sortRows);
  document.querySelectorAll(".browser").forEach(filterRows);
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from pages on plain HTTP.
    button.textContent = "Press Ctrl+C";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

function reveal(id) {
  const target = document.getElementById(id);
  for (let box = target; box; box = box.parentElement.closest("details")) box.open = true;
  target?.scrollIntoView();
}

document.addEventListener("click", (event) => {
  const { target } = event;
  if (target.matches("button.sort")) sortBy(target);
  if (target.matches("button.copy")) copy(target);
  if (target.matches("a[href^='#k']")) {
    event.preventDefault();
    reveal(target.hash.slice(1));
  }
});

document.addEventListener("input", (event) => {
  const browser = event.target.closest(".browser");
  if (browser) filterRows(browser);
});

// Paper can't be unfolded, so print every incident, key and live rule, and the detail of the best rules.
addEventListener("beforeprint", () => {
  const folded = "details:is(.key, .live, .incidents, .incident, .moved), :not(.more) > details.rule:not([data-url])";
  const opened = [...document.querySelectorAll(folded)].filter((box) => !box.open);
  for (const box of opened) box.open = true;
  addEventListener("afterprint", () => opened.forEach((box) => (box.open = false)), { once: true });
});

// Going back, a browser fills the controls in again just after this event, and raises no other.
addEventListener("pageshow", () => setTimeout(applyControls));

if (location.hash.startsWith("#k")) reveal(location.hash.slice(1));
