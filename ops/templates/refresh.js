// A reload would replace the last figures with the browser's error page once the daemon has ended.
async function refresh() {
  try {
    const response = await fetch(location.pathname, { signal: AbortSignal.timeout(10000) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
    const shown = document.querySelector("main");
    if (!fresh.isEqualNode(shown)) shown.replaceWith(fresh);
  } catch {
    Object.assign(document.querySelector(".state"), { className: "state bad", textContent: "Not answering" });
  }
  setTimeout(refresh, 2000);
}
setTimeout(refresh, 2000);
