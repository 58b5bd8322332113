// @ts-check
// What pages do beyond HTML. Each of them can be read, and its forms sent, without this.

/** @type {{morph(old: Element, next: Element, options: object): void}} */
const idiomorph = Reflect.get(window, "Idiomorph");

const REFRESH_MS = 2000;
const PATIENCE_MS = 10000;

/** Tells the tower the browser's time zone, and loads the page again if it was made for another. */
function shareZone() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const cookie = `autopilot_zone=${zone}`;
  const isKept = () => document.cookie.split("; ").includes(cookie);
  if (isKept()) return;
  document.cookie = `${cookie}; path=/; max-age=31536000; samesite=lax`;
  const shown = document.documentElement.dataset.zone;
  if (shown && shown !== zone && isKept()) location.reload();
}

/**
 * Brings each live part up to date, and leaves focus, selection and what the reader has opened alone.
 * @returns {Promise<string>} Why it couldn't, or nothing.
 */
async function refresh() {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (reply.status === 401) return "you are signed out. Reload the page to sign in";
  if (!reply.ok) return `the tower answered with ${reply.status}`;
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const callbacks = { beforeAttributeUpdated: (/** @type {string} */ name) => name !== "open" };
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = page.getElementById(part.id);
    if (next) idiomorph.morph(part, next, { callbacks });
  }
  return "";
}

/** Asking again works through any proxy and on any replica, with nothing held open. */
async function stayLive() {
  const notice = /** @type {HTMLElement} */ (document.getElementById("stale"));
  let current = new Date();
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    if (document.hidden) continue;
    const trouble = await refresh().catch(() => "the tower doesn't answer");
    if (!trouble) current = new Date();
    const text = trouble && `Not updated since ${current.toLocaleTimeString()}: ${trouble}.`;
    if (notice.textContent !== text) notice.textContent = text;
    notice.hidden = !trouble;
  }
}

/** @param {HTMLElement} button */
async function copy(button) {
  const code = /** @type {Element} */ (button.previousElementSibling);
  getSelection()?.selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    button.textContent = "Copied";
  } catch {
    // Browsers lend the clipboard only to pages on https or localhost.
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

/** @param {HTMLSelectElement} select */
function reveal(select) {
  for (const part of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-for]"))) {
    part.hidden = part.dataset.for !== select.value;
  }
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLElement)) return;
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-back]")) history.back();
});

// Dates outrank a period, so choosing one would do nothing while they are filled in.
document.addEventListener("change", ({ target }) => {
  if (!(target instanceof HTMLSelectElement && target.matches("[data-clears-dates]"))) return;
  for (const field of target.form?.querySelectorAll("input") ?? []) {
    if (field.type === "date") field.value = "";
  }
});

document.addEventListener("submit", (event) => {
  const question = event.submitter?.closest("[data-confirm]")?.getAttribute("data-confirm");
  if (question && !confirm(question)) event.preventDefault();
});

for (const select of /** @type {NodeListOf<HTMLSelectElement>} */ (document.querySelectorAll("[data-reveals]"))) {
  select.addEventListener("change", () => reveal(select));
  reveal(select);
}

shareZone();
if (document.querySelector("[data-live]")) stayLive();
