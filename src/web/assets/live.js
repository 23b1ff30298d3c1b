// Keeps the page current, searches as one types, and copies code. Every page works without it.

const content = document.querySelector("main");
let timer;
let pending;

/** Makes `old` like `fresh` in place, so that focus, selection and scrolling survive. */
function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element)) return void (old.nodeValue = fresh.nodeValue);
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

function plan() {
  clearTimeout(timer);
  const seconds = content.dataset.refresh;
  if (seconds && !document.hidden) timer = setTimeout(refresh, seconds * 1000);
}

async function refresh() {
  pending?.abort();
  const { signal } = (pending = new AbortController());
  let failed = false;
  try {
    const reply = await fetch(location.href, { headers: { accept: "text/html" }, signal });
    // Signed out, or what the page shows is gone.
    if (reply.redirected || reply.status === 404) return location.reload();
    if (!reply.ok) throw new Error(reply.statusText);
    patch(content, new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main"));
  } catch {
    if (signal.aborted) return;
    failed = true;
  }
  document.querySelector("#offline").hidden = !failed;
  plan();
}

document.addEventListener("visibilitychange", () => (content.dataset.refresh && !document.hidden ? refresh() : plan()));

document.addEventListener("input", ({ target: { form } }) => {
  if (!form?.hasAttribute("data-instant")) return;
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(form))}`);
  clearTimeout(timer);
  timer = setTimeout(refresh, 150);
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, select")) return;
  event.preventDefault();
  search.select();
});

document.addEventListener("click", async ({ target: button }) => {
  if (!button.matches("button.copy")) return;
  const code = button.nextElementSibling;
  const label = (button.dataset.label ??= button.textContent);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // Over plain HTTP, browsers offer the clipboard only to localhost.
    code.hidden = false;
    getSelection().selectAllChildren(code);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = label), 1500);
});

plan();
