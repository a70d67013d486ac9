"use strict";
// Handlers sit on the document, so they also serve the parts that the dashboard loads later.

function sortBy(button) {
  const head = button.closest("th");
  const body = head.closest("table").tBodies[0];
  const cell = (row) => row.cells[head.cellIndex];
  const numeric = cell(body.rows[0]).classList.contains("number");
  const was = head.getAttribute("aria-sort");
  const sign = (was ? was === "ascending" : numeric) ? -1 : 1;
  for (const other of head.parentElement.cells) other.removeAttribute("aria-sort");
  head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const order = (a, b) => {
    if (!numeric) return sign * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    const [x, y] = [a.dataset.value, b.dataset.value];
    return x && y ? sign * (x - y) : !x - !y;
  };
  body.append(...[...body.rows].sort((a, b) => order(cell(a), cell(b))));
}

function filterRows(browser) {
  const words = browser.querySelector("input").value.toLowerCase().split(/\s+/);
  const filters = [...browser.querySelectorAll("select")].filter((select) => select.value);
  const rows = [...browser.querySelector("tbody").rows];
  for (const row of rows) {
    const text = [...row.cells].slice(0, 3).map((cell) => cell.textContent.toLowerCase()).join(" ");
    const chosen = filters.every((select) => select.value === "=" + row.dataset[select.dataset.filter]);
    row.hidden = !chosen || !words.every((word) => text.includes(word));
  }
  browser.querySelector("output").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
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

// Paper can't be unfolded, so print every key and live rule, and the detail of the best ones.
addEventListener("beforeprint", () => {
  const folded = "details.key, details.live, :not(.more) > details.rule:not([data-url])";
  const opened = [...document.querySelectorAll(folded)].filter((box) => !box.open);
  for (const box of opened) box.open = true;
  addEventListener("afterprint", () => opened.forEach((box) => (box.open = false)), { once: true });
});

if (location.hash.startsWith("#k")) reveal(location.hash.slice(1));
