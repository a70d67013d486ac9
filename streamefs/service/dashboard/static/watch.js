import { $, ask, fill, guarded, setOptions, showError } from "./page.js";

const POLL_MILLISECONDS = 2000;
const start = new URLSearchParams(location.search);
const choice = { source: start.get("source") ?? "", key: start.get("key") ?? "", step: +start.get("step") };
let steps = [];
let rewrites = 0;
let shown = "";

$("follow").checked = !choice.step;

/** Learn what the folder holds now, and move to the newest step if following. */
async function refresh() {
  const asked = { source: choice.source, key: choice.key };
  const now = await ask("/watch/steps", asked);
  if (asked.source !== choice.source || asked.key !== choice.key) return;
  Object.assign(choice, { source: now.source, key: now.key });
  const grew = now.steps.at(-1)?.[0] !== steps.at(-1)?.[0];
  ({ steps, rewrites } = now);
  setOptions($("source"), now.sources, now.source);
  setOptions($("key"), now.keys, now.key);
  $("key").parentElement.hidden = !now.keys.some(Boolean);
  $("choose").hidden = !now.sources.length;
  $("nothing").hidden = steps.length > 0;
  $("travel").hidden = $("view").hidden = $("report").hidden = !steps.length;
  $("step").max = steps.length - 1;
  if (!steps.length) return;
  const kept = Math.max(0, steps.findLastIndex(([step]) => step <= choice.step));
  const at = $("follow").checked ? steps.length - 1 : kept;
  if (grew || identify(at) !== shown) await show(at);
}

const identify = (at) => JSON.stringify([choice.source, choice.key, steps[at], rewrites]);

function label(at) {
  $("position").value = `Step ${steps[at][0]} of ${steps.at(-1)[0]} · ${steps[at][1]}`;
}

async function show(at) {
  choice.step = steps[at][0];
  $("step").value = at;
  label(at);
  $("back").disabled = at === 0;
  $("forward").disabled = at === steps.length - 1;
  $("report").href = `/watch/report?${new URLSearchParams(choice)}`;
  const { step, ...live } = choice;
  history.replaceState(null, "", `?${new URLSearchParams($("follow").checked ? live : choice)}`);
  if (identify(at) === shown) return;
  shown = identify(at);
  const restore = remember($("view"));
  try {
    if (await fill($("view"), "/watch/view", choice)) restore();
  } catch (error) {
    shown = "";
    throw error;
  }
}

/** A new step should not close what the reader has opened, or undo a search. */
function remember(view) {
  const opened = [...view.querySelectorAll("details[open][id]")].map((box) => box.id);
  const fields = () => [...view.querySelectorAll(".browser input, .browser select")];
  const values = new Map(fields().map((field) => [field.ariaLabel, field.value]));
  return () => {
    for (const id of opened) if ($(id)) $(id).open = true;
    for (const field of fields()) {
      const value = values.get(field.ariaLabel);
      if (!value || (field.options && ![...field.options].some((option) => option.value === value))) continue;
      field.value = value;
      field.dispatchEvent(new Event("input", { bubbles: true }));
    }
  };
}

function travel(at) {
  $("follow").checked = at === steps.length - 1;
  return show(at);
}

for (const name of ["source", "key"]) {
  $(name).onchange = guarded(() => {
    choice[name] = $(name).value;
    return refresh();
  });
}
$("back").onclick = guarded(() => travel(+$("step").value - 1));
$("forward").onclick = guarded(() => travel(+$("step").value + 1));
$("step").oninput = () => label(+$("step").value);
$("step").onchange = guarded(() => travel(+$("step").value));
$("follow").onchange = guarded(() => show($("follow").checked ? steps.length - 1 : +$("step").value));

for (;;) {
  await refresh().then(
    () => showError(""),
    (error) => showError(error.message),
  );
  await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
}
