// Keeps any of Watch's pages up to date, and steps through a key's history.
// `applyControls` and `reveal` come from the report's script.
import { morph } from "./morph.js";
import { $, ask, guarded, loadDetails, pause, showError, warnWhileOffline } from "./page.js";

const POLL_MILLISECONDS = 2000;
const query = new URLSearchParams(location.search);
// The address always names its step, so that it can be shared. Only this tab's history knows that it follows.
// Signing in again loads the address anew, without that history, so the tab notes what it last followed.
let following = history.state?.following ?? (!query.has("step") || sessionStorage.followed === `${query}`);
delete sessionStorage.followed;
addEventListener("pagehide", () => {
  if (following) sessionStorage.followed = new URLSearchParams(location.search);
});
let requests = 0;
let busy = false;

/** Ask for this page again, and take over what has changed. */
async function refresh() {
  const request = ++requests;
  if (following) query.delete("step");
  busy = true;
  try {
    const response = await fetch(`?${query}`, { headers: { "X-Version": $("view").dataset.version } });
    const text = await response.text();
    if (request !== requests || response.status === 401) return;
    const page = new DOMParser().parseFromString(text, "text/html");
    if (!page.getElementById("status")) throw new Error(`This page can't be updated: error ${response.status}.`);
    morph($("status"), page.getElementById("status"));
    if (page.getElementById("view")) {
      morph($("view"), page.getElementById("view"));
      document.title = page.title;
      const focused = document.activeElement;
      applyControls();
      focused.focus({ preventScroll: true });
      loadDetails();
      showPosition();
    }
  } finally {
    if (request === requests) busy = false;
  }
}

const steps = () => JSON.parse($("step").dataset.steps);

function label(at) {
  const known = steps();
  $("position").value = `Step ${known[at][0]} of ${known.at(-1)[0]} · ${known[at][1]}`;
}

/** Make the controls and the address say which key and step are in view. */
function showPosition() {
  if (!$("travel")) return;
  $("step").value = $("step").defaultValue;
  label(+$("step").value);
  $("follow").checked = following;
  if ($("key")) $("key").value = new URLSearchParams($("choose").dataset.query).get("key");
  history.replaceState({ following }, "", `?${$("choose").dataset.query}${location.hash}`);
}

async function travel(at, follow = at === steps().length - 1) {
  following = follow;
  query.set("step", steps()[at][0]);
  try {
    await refresh();
  } finally {
    showPosition();
  }
}

function revealRule() {
  const id = location.hash.slice(1);
  if (!id.startsWith("k0-") || !$("travel")) return;
  if ($(id)) reveal(id);
  else showError(`This step has no rule ${id.slice(3)}.`);
}

const handlers = {
  "click back": () => travel(+$("step").value - 1),
  "click forward": () => travel(+$("step").value + 1),
  "change step": () => travel(+$("step").value),
  "input step": () => label(+$("step").value),
  "change follow": () => travel(+$("step").value, $("follow").checked),
  "change key": () => {
    const chosen = new URLSearchParams(query);
    chosen.set("key", $("key").value);
    if (following) chosen.delete("step");
    location.assign(`?${chosen}`);
  },
  "click accept": async () => {
    $("done").textContent = await ask("watch/accept", Object.fromEntries(query), "");
    $("done").hidden = false;
  },
};
for (const type of ["click", "change", "input"]) {
  document.addEventListener(type, ({ target }) => {
    const handler = handlers[`${type} ${target.id}`];
    if (handler) guarded(handler)();
  });
}

// The address names the rule that was opened last.
document.addEventListener(
  "toggle",
  ({ target }) => {
    if (!target.matches(".rule") || !(target.open || location.hash === `#${target.id}`)) return;
    history.replaceState({ following }, "", `${location.search}${target.open ? `#${target.id}` : ""}`);
  },
  true,
);
addEventListener("hashchange", revealRule);
// Going back, a browser fills the controls in again as they were left, just after this event.
addEventListener("pageshow", () => setTimeout(showPosition));

showPosition();
revealRule();
loadDetails();
warnWhileOffline();
for (let failed = false; ; ) {
  if (!busy) {
    // A request that gets no answer at all is a TypeError, and has its own warning.
    const error = await refresh().then(() => null, (error) => (error instanceof TypeError ? null : error));
    if (error || failed) showError(error?.message ?? "");
    failed = Boolean(error);
  }
  await pause(POLL_MILLISECONDS);
}
