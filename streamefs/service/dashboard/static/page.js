// What both views need: asking the server, showing its errors, and loading a rule when it is opened.

const ALIVE_MILLISECONDS = 2000;
const PATIENCE_MILLISECONDS = 5000;
// A proxy may offer the dashboard under any path, so addresses start from where this script is.
const ROOT = new URL("..", import.meta.url);

export const $ = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function showError(message, box = $("error")) {
  box.textContent = message;
  box.hidden = !message;
}

/** The answer's JSON or HTML. A refusal is thrown, with the server's explanation. */
export async function ask(path, query = {}, body = undefined) {
  const url = new URL(path, ROOT);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  const post = { method: "POST", body, headers: { "X-Requested-With": "fetch" } };
  const response = await fetch(url, body === undefined ? {} : post).catch(() => {
    throw new Error("The dashboard doesn't answer. Is streamefs serve still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.headers.get("content-type").includes("json") ? response.json() : response.text();
}

/** Wrap a handler, so that what goes wrong in it is shown on the page. */
export const guarded = (handler) => async (event) => {
  showError("");
  try {
    await handler(event);
  } catch (error) {
    showError(error.message);
  }
};

const newest = new WeakMap();

/** Fill an element from the server, unless a later call for that element overtakes this one. */
export async function fill(element, path, query, put = (html) => (element.innerHTML = html)) {
  const request = ask(path, query);
  newest.set(element, request);
  element.ariaBusy = true;
  try {
    const html = await request;
    if (newest.get(element) === request) put(html);
  } finally {
    if (newest.get(element) === request) element.ariaBusy = false;
  }
}

const loaded = new WeakMap();

/** Load the detail of each open rule or plot that has none, or that of another step. */
export function loadDetails() {
  for (const rule of all("details[open][data-url]")) {
    if (loaded.get(rule) === rule.dataset.url) continue;
    loaded.set(rule, rule.dataset.url);
    fill(rule.querySelector(".detail"), rule.dataset.url).catch((error) => {
      loaded.delete(rule);
      showError(error.message);
    });
  }
}

document.addEventListener("toggle", loadDetails, true);
document.body.classList.remove("loading");

/** Say so for as long as the dashboard is stopped or frozen, since the page then shows old figures. */
export async function warnWhileOffline() {
  for (let answered = new Date(); ; await pause(ALIVE_MILLISECONDS)) {
    const request = fetch(new URL("alive", ROOT), { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
    const status = await request.then((response) => response.status, () => 0);
    if (status === 200) answered = new Date();
    const cause = status === 401 ? "needs its token again. Reload the page" : "doesn't answer";
    const warning = `The dashboard ${cause}. What you see is from ${answered.toLocaleString()}.`;
    showError(status === 200 ? "" : warning, $("offline"));
  }
}
