import { $, ask, fill, guarded, setOptions } from "./page.js";

const POLL_MILLISECONDS = 250;
const files = { train: null, test: null };
let loading = 0;
let running = null;

const all = (selector) => [...document.querySelectorAll(selector)];

function openTab(name) {
  for (const tab of all("[data-tab]")) tab.ariaSelected = tab.dataset.tab === name;
  for (const panel of all("[data-panel]")) panel.hidden = panel.dataset.panel !== name;
  $("result").hidden = name === "columns";
}

function enableForm() {
  $("question").disabled = $("method").disabled = !files.train;
  $("run").disabled = !files.train || loading > 0;
  $("files").disabled = loading > 0;
  $("run").hidden = Boolean(running);
  $("progress").hidden = $("cancel").hidden = !running;
}

async function load(role) {
  const [file] = $(role).files;
  const megabytes = $("form").dataset.megabytes;
  files[role] = null;
  $(`${role}-size`).textContent = file ? "Reading…" : "";
  loading++;
  enableForm();
  try {
    if (role === "train") $("columns").replaceChildren();
    if (!file) return;
    if (file.size > megabytes * 1e6) {
      throw new Error(`${file.name} is over ${megabytes} MB. Serve with a larger --max-upload.`);
    }
    const options = Object.fromEntries(all("#reading [name]").map((field) => [field.name, field.value]));
    const loaded = await ask("/explore/files", { ...options, name: file.name }, file);
    files[role] = loaded;
    $(`${role}-size`).textContent = `${loaded.records.toLocaleString("en")} records`;
    if (role === "train") await showColumns(loaded);
  } catch (error) {
    if (!files[role]) $(`${role}-size`).textContent = "Not loaded.";
    throw error;
  } finally {
    loading--;
    enableForm();
  }
}

async function showColumns({ id, columns }) {
  const targets = columns.filter((column) => column.kind !== "time").map((column) => column.name);
  const times = columns.filter((column) => column.kind === "time").map((column) => column.name);
  setOptions($("target"), targets, targets.includes($("target").value) ? $("target").value : targets.at(-1));
  setOptions($("time"), ["", ...times], times[0] ?? "");
  $("time").parentElement.hidden = !times.length;
  await fill($("columns"), "/explore/columns", { file: id });
  if (targets.length) await chooseTarget();
}

function showColumn(name) {
  for (const button of all(".pick")) button.closest("tr").ariaCurrent = button.value === name;
  return fill($("column"), "/explore/column", { file: files.train.id, name });
}

const targetColumn = () => files.train.columns.find((column) => column.name === $("target").value);

function chooseTarget() {
  const { name, kind, classes } = targetColumn();
  $("comparison").value = "";
  $("comparison").parentElement.hidden = kind !== "numeric";
  $("comparison").required = kind === "numeric" && !classes.length;
  listClasses();
  openTab("columns");
  return showColumn(name);
}

function listClasses() {
  const names = $("comparison").value.trim() ? ["true", "false"] : targetColumn().classes;
  const boxes = names.map((name) => {
    const label = document.createElement("label");
    const box = Object.assign(document.createElement("input"), { type: "checkbox", value: name, checked: true });
    label.append(box, " ", name);
    return label;
  });
  $("classes").replaceChildren(...boxes);
}

function readForm() {
  const classes = all("#classes :checked").map((box) => box.value);
  if (!classes.length && $("classes").children.length) throw new Error("Tick at least one class.");
  if ($("test").files.length && !files.test) throw new Error("The test file is not loaded. Choose another.");
  const fields = all("[data-algorithm]:not([hidden]) [name]");
  const changed = fields.filter((field) => field.value.trim() && field.value !== field.dataset.default);
  const needed = [$("target").value, $("time").value];
  return {
    train: files.train.id,
    test: files.test?.id,
    target: [$("target").value, $("comparison").value.trim()].filter(Boolean).join(" "),
    classes: classes.length < $("classes").children.length ? classes : [],
    algorithm: $("algorithm").value,
    settings: Object.fromEntries(changed.map((field) => [field.name, field.value])),
    time: $("time").value || null,
    ignore: all(".use:not(:checked)").map((box) => box.value).filter((name) => !needed.includes(name)),
    seed: +$("seed").value,
  };
}

async function search() {
  const run = (await ask("/explore/runs", {}, JSON.stringify(readForm()))).id;
  running = run;
  $("state").value = "";
  $("progress").removeAttribute("value");
  enableForm();
  try {
    let status;
    do {
      await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
      status = await ask("/explore/progress", { run });
      if (status.progress) $("progress").value = status.progress;
    } while (status.state === "running");
    $("state").value = status.state === "cancelled" ? "Cancelled." : "";
    if (status.state === "failed") throw new Error(status.error);
    if (status.state !== "done") return;
    await fill($("result"), "/explore/result", { run });
    for (const tab of all("[data-tab]")) tab.disabled = false;
    openTab("rules");
    $("work").scrollIntoView();
  } finally {
    running = null;
    enableForm();
  }
}

$("train").onchange = guarded(() => load("train"));
$("test").onchange = guarded(() => load("test"));
$("reading").onchange = guarded(() => $("train").files.length && load("train").then(() => load("test")));
$("target").onchange = guarded(chooseTarget);
$("comparison").oninput = listClasses;
$("algorithm").onchange = () => {
  for (const part of all("[data-algorithm]")) part.hidden = part.dataset.algorithm !== $("algorithm").value;
};
$("form").onsubmit = (event) => {
  event.preventDefault();
  if (!running) guarded(search)();
};
$("cancel").onclick = guarded(() => {
  $("state").value = "Cancelling…";
  return ask("/explore/cancel", { run: running }, "");
});
$("work").onclick = ({ target }) => {
  if (target.dataset.tab) openTab(target.dataset.tab);
  if (target.matches("a[href^='#k']")) openTab("rules");
  if (target.matches(".pick")) guarded(() => showColumn(target.value))();
};
// A search that nobody can see any more would only block the next one.
addEventListener("pagehide", () => {
  const request = { method: "POST", keepalive: true, headers: { "X-Requested-With": "fetch" } };
  if (running) fetch(`/explore/cancel?run=${running}`, request);
});
