// The page is changed in place, so that scrolling, selection and focus stay. A reload would also replace the last
// figures with the browser's error page once the daemon has ended.
let answeredAt = new Date();

function update(shown, fresh, selection) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeName !== fresh.nodeName) return shown.replaceWith(fresh);
  if (shown.nodeType === Node.TEXT_NODE) {
    if (selection.isCollapsed || !selection.containsNode(shown, true)) shown.data = fresh.data;
    return;
  }
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  const wanted = [...fresh.childNodes];
  for (const child of [...shown.children]) if (child.id && !wanted.some((each) => each.id === child.id)) child.remove();
  wanted.forEach((child, index) => {
    const present = shown.childNodes[index];
    if (!present || (child.id && child.id !== present.id)) shown.insertBefore(child, present ?? null);
    else update(present, child, selection);
  });
  while (shown.childNodes.length > wanted.length) shown.lastChild.remove();
}

function withoutBlanks(main) {
  for (const parent of [main, ...main.querySelectorAll("section, table, tbody")])
    for (const child of [...parent.childNodes]) if (child.nodeType === Node.TEXT_NODE) child.remove();
  return main;
}

async function refresh() {
  const stale = document.getElementById("stale");
  try {
    const response = await fetch(location.pathname, { signal: AbortSignal.timeout(5000) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
    update(document.querySelector("main"), withoutBlanks(fresh), getSelection());
    answeredAt = new Date();
    stale.textContent = "";
    document.title = "labelsieve";
  } catch {
    stale.textContent ||= `The daemon is not answering. These figures are from ${answeredAt.toLocaleString()}.`;
    document.title = "Not answering: labelsieve";
    Object.assign(document.querySelector(".state"), { className: "state bad", textContent: "Not answering" });
  }
  setTimeout(refresh, 2000);
}
withoutBlanks(document.querySelector("main"));
setTimeout(refresh, 2000);
