// Keeps a page fresh, and adds keys for the heat map. Everything else works without this script.
// It builds no HTML: it fetches the page again and copies over what has changed.

/** A slow page is refreshed less often, so that it takes at most this share of the time. */
const MAX_DUTY = 0.1;
const FETCH_TIMEOUT_MS = 20000;

/**
 * Changes `old` to match `fresh`, keeping what the reader has folded, typed, focused and scrolled.
 * @param {Element} old
 * @param {Element} fresh
 */
function update(old, fresh) {
  if (old.id === "live") return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const wanted = new Set([...fresh.children].map(identity));
  for (const child of [...old.children]) {
    if (!wanted.has(identity(child))) child.remove();
  }
  const named = new Map([...old.children].filter(({ id }) => id).map((child) => [identity(child), child]));
  const children = [...fresh.childNodes];
  children.forEach((child, index) => {
    const here = old.childNodes[index] || null;
    const match = named.get(identity(child)) || (here && identity(here) === identity(child) ? here : null);
    if (match !== here || !match) old.insertBefore(match || child, here);
    if (match instanceof Element && child instanceof Element) update(match, child);
    else if (match && match.nodeValue !== child.nodeValue) match.nodeValue = child.nodeValue;
    else if (child instanceof Element && child.matches(".event")) child.classList.add("fresh");
  });
  for (const extra of [...old.childNodes].slice(children.length)) extra.remove();
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.nodeName}#${node.id}` : node.nodeName;
}

/** Whether a refresh would go unseen, or take away what is being read. */
function shouldWait() {
  const events = document.getElementById("events");
  const isDownTheList = events !== null && events.getBoundingClientRect().top < 0;
  return document.hidden || isDownTheList || String(getSelection()) !== "";
}

/** @param {HTMLElement} main */
async function refresh(main) {
  const abort = new AbortController();
  setTimeout(() => abort.abort(), FETCH_TIMEOUT_MS);
  // Not `location.href`: fetch refuses an address that has a login in it.
  const response = await fetch(location.origin + location.pathname + location.search, { signal: abort.signal });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.getElementById("main");
  if (!response.ok || !fresh) throw new Error(response.statusText);
  update(main, fresh);
  document.title = page.title;
}

/** @param {HTMLElement} main */
async function keepFresh(main) {
  let took = 0;
  for (;;) {
    const live = document.getElementById("live");
    if (!live) return;
    live.hidden = false;
    const label = live.dataset.label || String(live.textContent);
    live.dataset.label = label;
    const pause = Math.max(Number(live.dataset.seconds) * 1000, took / MAX_DUTY);
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (live.getAttribute("aria-pressed") !== "true" || shouldWait()) continue;
    const started = performance.now();
    const failed = await refresh(main).then(
      () => false,
      () => true,
    );
    took = failed ? 0 : performance.now() - started;
    live.classList.toggle("stale", failed);
    live.textContent = failed ? "Out of date, retrying" : label;
  }
}

/**
 * Moves to the nearest cell with events in the arrow's direction.
 * @param {HTMLTableCellElement} cell
 * @param {string} key
 * @returns {boolean} whether there was one
 */
function moveFrom(cell, key) {
  const row = /** @type {HTMLTableRowElement} */ (cell.parentElement);
  const { rows } = /** @type {HTMLTableElement} */ (row.closest("table"));
  const across = [...row.cells];
  const down = [...rows].map((other) => other.cells[cell.cellIndex]);
  /** @type {Record<string, HTMLTableCellElement[]>} */
  const paths = {
    ArrowLeft: across.slice(0, cell.cellIndex).reverse(),
    ArrowRight: across.slice(cell.cellIndex + 1),
    ArrowUp: down.slice(0, row.rowIndex).reverse(),
    ArrowDown: down.slice(row.rowIndex + 1),
  };
  const link = (paths[key] || []).map((other) => other.querySelector("a")).find(Boolean);
  if (link) link.focus();
  return Boolean(link);
}

/** @param {Node | null} except */
function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.contains(except)) menu.removeAttribute("open");
  }
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  closeMenus(target);
  if (target.id === "live") {
    target.setAttribute("aria-pressed", String(target.getAttribute("aria-pressed") !== "true"));
  }
});

document.addEventListener("keydown", (event) => {
  if (event.target instanceof HTMLTextAreaElement && event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.target.form?.requestSubmit();
  }
  if (!(event.target instanceof Element) || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") closeMenus(null);
  const cell = event.target.closest(".heat td, .heat th");
  if (cell instanceof HTMLTableCellElement && moveFrom(cell, event.key)) event.preventDefault();
});

// On a narrow screen, start with the current hour in view, or else the busiest.
const notable = document.querySelector(".heat .now") || document.querySelector("td.heat6");
const scroller = document.querySelector(".scroll");
if (notable && scroller)
  scroller.scrollLeft = notable.getBoundingClientRect().right - scroller.getBoundingClientRect().right;

const content = document.getElementById("main");
if (content) keepFresh(content);
