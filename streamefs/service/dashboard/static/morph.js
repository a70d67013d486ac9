// Brings a part of the page up to date in place, so that focus, open boxes, sorting and typed text stay.

// The reader sets these, and the server doesn't know them.
const READERS_OWN = new Set(["open", "aria-sort"]);

/** Give `old` the attributes and content of `fresh`. Elements are matched by id, or else by their place. */
export function morph(old, fresh) {
  const focused = document.activeElement;
  update(old, fresh);
  // An element that had to move has lost the focus.
  if (focused.isConnected) focused.focus({ preventScroll: true });
}

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (READERS_OWN.has(name) || old.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) old.setAttributeNode(fresh.getAttributeNode(name).cloneNode());
    else old.removeAttribute(name);
  }
  if (old.matches("[data-url] > .detail")) return; // It is loaded on its own.
  const chosen = old.localName === "select" && old.value;
  updateChildren(old, fresh);
  if (chosen) old.selectedIndex = Math.max(0, [...old.options].findIndex((option) => option.value === chosen));
}

function updateChildren(old, fresh) {
  const byId = new Map([...old.children].filter((child) => child.id).map((child) => [child.id, child]));
  let place = old.firstChild;
  for (const node of [...fresh.childNodes]) {
    const match = node.id ? byId.get(node.id) : place?.id ? null : place;
    const fits = match?.nodeName === node.nodeName;
    if (fits && match === place) place = place.nextSibling;
    else old.insertBefore(fits ? match : node, place);
    if (fits) update(match, node);
  }
  while (place) {
    const stale = place;
    place = place.nextSibling;
    stale.remove();
  }
}
