import { morph } from "./morph.js";
import { $, all, ask, fill, guarded, pause, showError } from "./page.js";

const POLL_MILLISECONDS = 250;
const ROLES = ["train", "test", "outcomes"];
const OPTIONAL = ROLES.slice(1);
// For each role: the file as the server read it, and what to read again from when an option changes.
const files = {};
const origins = {};
// The columns and classes that the user unticked.
const unticked = { columns: new Set(), classes: new Set() };
let loads = Promise.resolve();
let run = null;
let running = false;
let submitted = false;

function openTab(name) {
  for (const tab of all("[data-tab]")) tab.ariaSelected = tab.dataset.tab === name;
  for (const panel of all("[data-panel]")) panel.hidden = panel.dataset.panel !== name;
  $("result").hidden = name === "columns";
}

/** Offer these values, and keep the user's choice if it is among them. */
function setOptions(select, values, fallback) {
  const chosen = select.options.length && values.includes(select.value) ? select.value : fallback;
  select.replaceChildren(...values.map((value) => new Option(value || "(none)", value)));
  select.value = chosen;
}

const allColumns = () => [...(files.train?.columns ?? []), ...(files.outcomes?.columns ?? [])];
const targetColumn = () => allColumns().find((column) => column.name === $("target").value);

/** Show the fields that the choices so far call for. Nothing is disabled during a load, as it would lose the focus. */
function updateForm() {
  for (const part of all("[data-mode]")) part.hidden = part.dataset.mode !== $("mode").value;
  if ($("measure").selectedOptions[0].hidden) $("measure").value = "";
  const [measure, explains] = [$("measure").value, $("mode").value === "explain"];
  for (const id of ["at", "against"]) $(id).parentElement.hidden = !explains || Boolean(origins.test) || !$("time").value;
  $("through").parentElement.hidden = !explains || !["sum", "written"].includes(measure);
  $("question").disabled = $("method").disabled = $("run").disabled = !$("target").options.length;
  $("run").hidden = running;
  $("progress").hidden = $("cancel").hidden = !running;
  for (const role of OPTIONAL) $(`remove-${role}`).hidden = !origins[role];
  $("begin").hidden = Boolean(origins.train);
  $("base").parentElement.hidden = measure !== "ratio";
  $("written").parentElement.hidden = measure !== "written";
  $("target").parentElement.hidden = measure === "written";
  for (const id of ["time", "weight"]) $(id).parentElement.hidden = $(id).options.length < 2;
  for (const part of all("[data-algorithm]")) part.hidden = part.dataset.algorithm !== $("algorithm").value;
  if (!targetColumn()) return;
  $("comparison").parentElement.hidden = Boolean(measure) || targetColumn().kind !== "numeric";
  const levels = explains ? [] : ["high", "low"];
  const compares = shownValue("comparison") || (measure === "written" && /[<>=≥≤]/.test($("written").value));
  listClasses(compares ? ["true", "false"] : measure ? levels : targetColumn().classes);
}

const shownValue = (id) => ($(id).parentElement.hidden ? "" : $(id).value.trim());
const listed = (text) => text.split(";").map((part) => part.trim()).filter(Boolean);

function listClasses(names) {
  if (JSON.stringify(names) === JSON.stringify(all("#classes input").map((box) => box.value))) return;
  const boxes = names.map((name) => {
    const label = document.createElement("label");
    const checked = !unticked.classes.has(name);
    label.append(Object.assign(document.createElement("input"), { type: "checkbox", value: name, checked }), " ", name);
    return label;
  });
  $("classes").replaceChildren(...boxes);
}

function clearResult() {
  if (running) ask("explore/cancel", { run }, "");
  run = null;
  $("result").replaceChildren();
  for (const tab of all("[data-tab]")) tab.disabled = tab.dataset.tab !== "columns";
  openTab("columns");
}

/** Forget what was typed for one file, as it would fail on another. */
function resetChoices() {
  for (const field of all("#reading [name], #further [name], #comparison, #written, #at, #through")) field.value = "";
  for (const names of Object.values(unticked)) names.clear();
  $("classes").replaceChildren();
}

/** Read a role's file after any load that is under way, so that answers can't cross. */
function load(role) {
  const done = loads.then(() => read(role));
  loads = done.catch(() => {});
  return done;
}

async function read(role) {
  const origin = origins[role];
  const megabytes = $("form").dataset.megabytes;
  files[role] = null;
  $(`${role}-name`).textContent = origin?.name ?? "";
  $(`${role}-size`).textContent = origin ? "Reading…" : "";
  try {
    if (!origin) return;
    if (origin.size > megabytes * 1e6) throw new Error(`${origin.name} is over the limit of ${megabytes} MB.`);
    const options = Object.fromEntries(all("#reading [name]").map((field) => [field.name, field.value]));
    const [query, body] = origin instanceof File ? [{ name: origin.name }, origin] : [{ again: origin.id }, ""];
    const loaded = await ask("explore/files", { ...options, ...query }, body);
    if (origins[role] === origin) await show(role, loaded);
  } catch (error) {
    if (!files[role]) $(`${role}-size`).textContent = "Not loaded.";
    if (!files.train) for (const id of ["column", "columns"]) $(id).replaceChildren();
    throw error;
  } finally {
    updateForm();
    save();
  }
}

async function show(role, loaded, chosen = {}) {
  files[role] = origins[role] = loaded;
  $(`${role}-name`).textContent = loaded.name;
  $(`${role}-size`).textContent = `${loaded.records.toLocaleString("en")} records`;
  if (role === "test" || !files.train) return;
  const named = (...kinds) => [...new Set(allColumns().filter(({ kind }) => kinds.includes(kind)).map(({ name }) => name))];
  const [targets, numbers, times] = [named("numeric", "category"), named("numeric"), named("time")];
  if ($("time").options.length < 2) $("time").replaceChildren();
  setOptions($("target"), targets, chosen.target ?? targets.at(-1));
  $("column-names").replaceChildren(...allColumns().map(({ name }) => new Option(name)));
  setOptions($("base"), numbers, chosen.base ?? numbers[0]);
  setOptions($("weight"), ["", ...numbers], chosen.weight ?? "");
  setOptions($("time"), ["", ...times], chosen.time ?? times[0] ?? "");
  updateForm();
  if (role !== "train") return;
  await fill($("columns"), "explore/columns", { file: loaded.id }, (html) => {
    morph($("columns"), Object.assign($("columns").cloneNode(), { innerHTML: html }));
    for (const box of all(".use")) box.checked = !unticked.columns.has(box.value);
  });
  if (targets.length) await showColumn($("target").value);
}

function showColumn(name) {
  if (!files.train.columns.some((column) => column.name === name)) return $("column").replaceChildren();
  for (const button of all(".pick")) button.closest("tr").ariaCurrent = button.value === name;
  return fill($("column"), "explore/column", { file: files.train.id, name });
}

function readForm() {
  if (!files.train) throw new Error("The file is not loaded. Choose another, or change the reading options.");
  const unloaded = OPTIONAL.find((role) => origins[role] && !files[role]);
  if (unloaded) throw new Error(`The ${unloaded} file is not loaded. Choose another, or remove it.`);
  const [measure, base, time, weight] = ["measure", "base", "time", "weight"].map((id) => $(id).value);
  const target = measure === "written" ? $("written").value.trim() : $("target").value;
  if (!target) throw new Error("Write a target, such as mean(abs(actual - predicted)).");
  const classes = all("#classes :checked").map((box) => box.value);
  if (!classes.length && $("classes").children.length) throw new Error("Tick at least one class.");
  if (!classes.length && !measure && targetColumn().kind === "numeric") {
    throw new Error(`“${target}” has too many values to be classes. Pick a measure, or give a comparison such as > 15.`);
  }
  const fields = all("[data-algorithm]:not([hidden]) [name]");
  const changed = fields.filter((field) => field.value.trim() && field.value !== field.dataset.default);
  const through = listed(shownValue("through"));
  const needed = [measure !== "count" && target, measure === "ratio" && base, time, weight, ...through];
  // Left to itself, explain would take a time column that the user has just declined.
  const declined = $("mode").value === "explain" && !time ? [...$("time").options].map((option) => option.value) : [];
  const unused = new Set([...all(".use:not(:checked)").map((box) => box.value), ...declined]);
  const further = all("#further [name]").filter((field) => field.value.trim());
  const value = (field) => ("list" in field.dataset ? listed(field.value) : field.value.trim());
  return {
    ...Object.fromEntries(further.map((field) => [field.name, value(field)])),
    mode: $("mode").value,
    at: shownValue("at") || null,
    against: shownValue("against") || null,
    through,
    train: files.train.id,
    test: files.test?.id,
    outcomes: files.outcomes?.id,
    target,
    measure,
    base,
    comparison: shownValue("comparison"),
    classes: classes.length < $("classes").children.length ? classes : [],
    algorithm: $("algorithm").value,
    settings: Object.fromEntries(changed.map((field) => [field.name, field.value])),
    time: time || null,
    weight: weight || null,
    ignore: [...unused].filter((name) => name && !needed.includes(name)),
    seed: $("seed").value.trim() || 0,
  };
}

async function search() {
  await loads;
  clearResult();
  await follow((await ask("explore/runs", {}, JSON.stringify(readForm()))).id);
  if (run) $("work").scrollIntoView();
}

/** Show a run's progress, and then its result. */
async function follow(id) {
  [run, running] = [id, true];
  $("state").value = "";
  $("progress").removeAttribute("value");
  updateForm();
  save();
  try {
    let status = await ask("explore/progress", { run: id });
    while (status.state === "running") {
      if (status.progress) $("progress").value = status.progress;
      await pause(POLL_MILLISECONDS);
      status = await ask("explore/progress", { run: id });
    }
    $("state").value = status.state === "cancelled" ? "Cancelled." : "";
    if (status.state !== "done") run = null;
    if (status.state === "failed") throw new Error(status.error);
    if (run !== id) return;
    await fill($("result"), "explore/result", { run });
    for (const tab of all("[data-tab]")) tab.disabled = false;
    openTab($("mode").value === "explain" ? "causes" : "rules");
  } finally {
    running = false;
    updateForm();
    save();
  }
}

// The tab keeps its choices, and the ids of its files and its run, while the user looks at another page.

const keptFields = () => all("#form select, #form input:not([type=file], [type=checkbox])");
const fieldName = (field) => field.id || `${field.closest("[data-algorithm]")?.dataset.algorithm} ${field.name}`;
let restored = false;

function save() {
  if (!restored) return;
  const values = Object.fromEntries(keptFields().map((field) => [fieldName(field), field.value]));
  const ids = Object.fromEntries(ROLES.map((role) => [role, files[role]?.id]));
  const [columns, classes] = [[...unticked.columns], [...unticked.classes]];
  sessionStorage.setItem(location.pathname, JSON.stringify({ values, ids, columns, classes, run }));
}

async function restore() {
  const kept = JSON.parse(sessionStorage.getItem(location.pathname));
  try {
    if (!kept) return;
    Object.assign(unticked, { columns: new Set(kept.columns), classes: new Set(kept.classes) });
    for (const field of keptFields()) field.value = kept.values[fieldName(field)] ?? field.value;
    for (const role of [...OPTIONAL, "train"].filter((role) => kept.ids[role])) {
      await show(role, await ask("explore/file", { file: kept.ids[role] }), kept.values);
    }
    run = kept.run;
  } finally {
    restored = true;
    updateForm();
    save();
  }
}

for (const role of ROLES) {
  $(role).onchange = guarded(() => {
    if (!$(role).files.length) return;
    if (role === "train" && origins.train && origins.train.name !== $(role).files[0].name) resetChoices();
    origins[role] = $(role).files[0];
    $(role).value = "";
    clearResult();
    return load(role);
  });
}
for (const role of OPTIONAL) {
  $(`remove-${role}`).onclick = guarded(() => {
    origins[role] = null;
    return load(role);
  });
}
$("mode").onchange = clearResult;
$("reading").onchange = guarded(() => Promise.all(ROLES.map(load)));
$("target").onchange = guarded(() => {
  $("comparison").value = "";
  unticked.classes.clear();
  $("classes").replaceChildren();
  openTab("columns");
  return showColumn($("target").value);
});
for (const type of ["input", "change"]) {
  document.addEventListener(type, ({ target }) => {
    const names = target.matches(".use") ? unticked.columns : target.closest("#classes") && unticked.classes;
    names?.[target.checked ? "delete" : "add"](target.value);
    updateForm();
    save();
  });
}
$("form").onsubmit = async (event) => {
  event.preventDefault();
  // A double click's second half comes before the server has said that the search is running.
  if (running || submitted) return;
  submitted = true;
  await guarded(search)();
  submitted = false;
};
// Cancel may have taken the place of the button that was double-clicked.
$("cancel").onclick = guarded(({ detail }) => detail < 2 && ask("explore/cancel", { run }, ""));
$("work").onclick = ({ target }) => {
  if (target.dataset.tab) openTab(target.dataset.tab);
  if (target.matches("a[href^='#k']")) openTab("rules");
  if (target.matches(".pick") && files.train) guarded(() => showColumn(target.value))();
};
// A search that nobody looks at goes on for a while, but must not block the next one.
addEventListener("pagehide", () => {
  const request = { method: "POST", keepalive: true, headers: { "X-Requested-With": "fetch" } };
  if (running) fetch(`explore/leave?run=${run}`, request);
});

loads = restore().catch((error) => showError(error.message));
loads.then(() => run && follow(run)).catch((error) => showError(error.message));
