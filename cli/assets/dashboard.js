// Keeps a page up to date. The server makes all the markup, and this only swaps in what changed.

import { drawPlots, repaintPlots } from "./plot.js";

/** The least pause between two fetches, in milliseconds. */
const PAUSE = 100;

/** The markup of each live part as it was served, by ID. Drawing changes the page's own. */
let served = markupOf(document);
/** @type {EventSource | undefined} */
let changes;
let isFetching = false;
let isStale = false;

/** @param {Document} page */
function markupOf(page) {
  return new Map([...page.querySelectorAll("[data-live]")].map((it) => [it.id, it.outerHTML]));
}

/** @param {string} selector */
function find(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** @param {boolean} answers */
function showAnswering(answers) {
  find("#stopped").hidden = answers;
  document.body.classList.toggle("stopped", !answers);
}

/** @param {Document} fresh */
function swapIn(fresh) {
  const focused = document.activeElement;
  const same = focused?.id
    ? `#${CSS.escape(focused.id)}`
    : `main a[href="${CSS.escape(focused?.getAttribute("href") ?? "")}"]`;
  const within = focused?.closest("[data-live]")?.id;
  const open = new Map([...document.querySelectorAll("details")].map((it) => [it.id, it.open]));
  const markup = markupOf(fresh);
  for (const details of fresh.querySelectorAll("details")) {
    details.open = open.get(details.id) ?? details.open;
  }

  const parts = [...markup.keys()].filter((id) => markup.get(id) !== served.get(id));
  const hasSameParts = [...markup.keys()].join() === [...served.keys()].join();
  for (const selector of hasSameParts ? parts.map((id) => `#${id}`) : ["#connection", "main"]) {
    find(selector).replaceWith(fresh.querySelector(selector) ?? "");
  }
  served = markup;
  document.title = fresh.title;
  document.body.dataset.changes = fresh.body.dataset.changes;
  finish();
  if (!focused?.isConnected) {
    (find(`#${within} ${same}`) ?? find(same))?.focus({ preventScroll: true });
  }
}

/** Fetches the page again. Calls that come meanwhile are answered by one more fetch. */
async function refresh() {
  isStale = true;
  if (isFetching) return;
  isFetching = true;
  while (isStale) {
    isStale = false;
    const began = performance.now();
    const response = await fetch(location.href).catch(() => undefined);
    const text = response?.ok ? await response.text().catch(() => undefined) : undefined;
    showAnswering(text !== undefined);
    if (text) swapIn(new DOMParser().parseFromString(text, "text/html"));
    // A costly page is fetched less often, though never so seldom that it seems stuck.
    const pause = PAUSE + Math.min(performance.now() - began, 4 * PAUSE);
    await new Promise((resume) => setTimeout(resume, pause));
  }
  isFetching = false;
}

/** A browser gives a server six connections, so a hidden tab gives its stream up. */
function listen() {
  changes?.close();
  if (document.hidden) return;
  changes = new EventSource(document.body.dataset.changes ?? "");
  changes.onopen = () => showAnswering(true);
  changes.onerror = () => showAnswering(false);
  changes.onmessage = refresh;
}

/** Does what the server cannot: plots, and times in the reader's own zone. */
function finish() {
  for (const time of document.querySelectorAll("time.clock")) {
    const at = new Date(time.getAttribute("datetime") ?? "");
    time.textContent = at.toLocaleTimeString([], { hourCycle: "h23" });
    time.setAttribute("title", at.toString());
  }
  drawPlots();
}

/** @param {URL | string} url */
function stayAt(url) {
  history.replaceState(null, "", url);
  refresh();
}

// A form's state is the URL's query, less whatever is as it would be without it.
document.addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement || target instanceof HTMLSelectElement)) return;
  const url = new URL(location.href);
  const value = target.matches("[type=checkbox]:not(:checked)") ? "" : target.value;
  url.searchParams.set(target.name, value);
  url.searchParams.delete("skip");
  if (value === (target.dataset.inForce ?? "")) url.searchParams.delete(target.name);
  document.querySelector(`output[for="${target.id}"]`)?.replaceChildren(value);
  stayAt(url);
});
document.addEventListener("submit", (event) => event.preventDefault());

document.addEventListener("click", async (event) => {
  const control = event.target instanceof Element && event.target.closest("a, button");
  if (!(control instanceof HTMLElement) || event.ctrlKey || event.metaKey) return;
  if (control instanceof HTMLAnchorElement && "stay" in control.dataset) {
    event.preventDefault();
    stayAt(control.href);
  } else if (control.id === "theme") {
    const isDark = getComputedStyle(control).getPropertyValue("--is-dark") === "1";
    localStorage.setItem("theme", isDark ? "light" : "dark");
    applyTheme();
  } else if (control.dataset.copy) {
    const source = find(`#${control.dataset.copy}`);
    getSelection()?.selectAllChildren(source);
    await navigator.clipboard.writeText(source.textContent ?? "");
    control.textContent = "Copied";
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !document.activeElement?.matches("input") && find("#search")) {
    event.preventDefault();
    find("#search").focus();
  }
});

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
  repaintPlots();
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaintPlots);
document.addEventListener("visibilitychange", listen);
applyTheme();
finish();
listen();
