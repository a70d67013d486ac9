// What both views need: asking the server, showing its errors, and loading a rule when it is opened.

export const $ = (id) => document.getElementById(id);

export function showError(message) {
  $("error").textContent = message;
  $("error").hidden = !message;
}

/** The answer's JSON or HTML. A refusal is thrown, with the server's explanation. */
export async function ask(path, query = {}, body = undefined) {
  const url = new URL(path, location.href);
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

/** Fill an element from the server. False if a later call for that element has overtaken this one. */
export async function fill(element, path, query) {
  const request = ask(path, query);
  newest.set(element, request);
  element.ariaBusy = true;
  try {
    const html = await request;
    if (newest.get(element) === request) element.innerHTML = html;
    return newest.get(element) === request;
  } finally {
    if (newest.get(element) === request) element.ariaBusy = false;
  }
}

export function setOptions(select, values, chosen) {
  const shown = [...select.options].map((option) => option.value);
  if (JSON.stringify(shown) !== JSON.stringify(values)) {
    select.replaceChildren(...values.map((value) => new Option(value || "(none)", value)));
  }
  if (select.value !== chosen) select.value = chosen;
}

document.addEventListener(
  "toggle",
  ({ target }) => {
    const detail = target.open && target.dataset.url && target.querySelector(".detail:empty");
    if (detail) fill(detail, target.dataset.url).catch((error) => showError(error.message));
  },
  true,
);
