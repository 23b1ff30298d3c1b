// Keeps the page current, searches as one types, and copies code. Every page works without it.

const PATIENCE_MS = 5000;
const content = required(document, "main");
/** @type {number | undefined} */
let timer;
/** @type {AbortController | undefined} */
let pending;

/**
 * @param {Document} page
 * @param {string} selector
 * @returns {HTMLElement}
 */
function required(page, selector) {
  const found = page.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * Makes `old` like `fresh` in place, so that focus, selection and scrolling survive.
 * @param {ChildNode} old
 * @param {ChildNode} fresh
 * @returns {void}
 */
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.id !== fresh.id) return old.replaceWith(fresh);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // What is unfolded is the reader's choice.
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const [ours, theirs] = [[...old.childNodes], [...fresh.childNodes]];
  theirs.forEach((node, index) => (ours[index] ? patch(ours[index], node) : old.append(node)));
  ours.slice(theirs.length).forEach((node) => node.remove());
}

/** @returns {void} */
function plan() {
  clearTimeout(timer);
  const seconds = Number(content.dataset.refresh);
  if (seconds && !document.hidden) timer = setTimeout(refresh, seconds * 1000);
}

/** @returns {Promise<void>} */
async function refresh() {
  pending?.abort();
  const { signal } = (pending = new AbortController());
  // A daemon that hangs never answers, and never refuses either.
  const overdue = setTimeout(() => signal.aborted || (required(document, "#offline").hidden = false), PATIENCE_MS);
  let failed = false;
  try {
    const reply = await fetch(location.href, { headers: { accept: "text/html" }, signal });
    // Signed out, or what the page shows is gone.
    if (reply.redirected || reply.status === 404) return location.reload();
    if (!reply.ok) throw new Error(reply.statusText);
    patch(content, required(new DOMParser().parseFromString(await reply.text(), "text/html"), "main"));
  } catch {
    if (signal.aborted) return;
    failed = true;
  } finally {
    clearTimeout(overdue);
  }
  required(document, "#offline").hidden = !failed;
  plan();
}

document.addEventListener("visibilitychange", () => (content.dataset.refresh && !document.hidden ? refresh() : plan()));

document.addEventListener("input", ({ target }) => {
  // It was of other answers.
  document.querySelector("#preview")?.remove();
  const form = target instanceof Element && target.closest("form[data-instant]");
  if (!(form instanceof HTMLFormElement)) return;
  const fields = [...new FormData(form)].map(([name, value]) => [name, String(value)]);
  history.replaceState(null, "", `?${new URLSearchParams(fields)}`);
  clearTimeout(timer);
  timer = setTimeout(refresh, 150);
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  const isTyping = event.target instanceof Element && event.target.matches("input, select, textarea");
  if (event.key !== "/" || isTyping || !(search instanceof HTMLInputElement)) return;
  event.preventDefault();
  search.select();
});

document.addEventListener("click", async ({ target: button }) => {
  if (!(button instanceof HTMLButtonElement && button.matches(".copy"))) return;
  const code = button.nextElementSibling;
  if (!(code instanceof HTMLElement)) return;
  const label = (button.dataset.label ??= button.innerText);
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    button.textContent = "Copied";
  } catch {
    // Over plain HTTP, browsers offer the clipboard only to localhost.
    code.hidden = false;
    getSelection()?.selectAllChildren(code);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = label), 1500);
});

plan();
