// Whatever comes from an event or a class reaches the page through textContent alone.
const KEYS = "1234567890qwertyiopadfghjklzxcvbm";
const MOST_WITH_KEYS = 30, MOST_LISTED = 60, AHEAD = 4, LONG_TEXT = 60, LONGEST_VECTOR = 16;
const POLL_MS = 2000, RENEW_MS = 15000, AWAY_MS = 300000;
const element = (id) => document.getElementById(id);
const prefix = `labelsieve:${document.querySelector("h1").textContent}:`;
const stored = (key) => localStorage.getItem(prefix + key);

let task = { task: "classification", classes: [], takes_new_classes: false, open_requests: 0, advice: "" };
let classes = []; // Only ever appended to, so that a class keeps its key while a person works.
let queue = [], done = [], options = [], chosen = 0, shown, refusal = "";
let isSyncing = false, isOffline = false, syncedAt = 0, activeAt = Date.now(), count = 0;

function make(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text ?? "", className });
}

// The outbox outlasts the page. Each answer has a key of its own, so that two tabs cannot overwrite each other's.
function outbox() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(`${prefix}unsent:`));
  return keys.sort().map((key) => ({ key, message: JSON.parse(localStorage.getItem(key)) }));
}

function post(request, label, reopen = false) {
  const message = { id: request.id, label, labeller: stored("name") };
  if (request.round) message.round = Number(request.round);
  if (reopen) message.reopen = true;
  const key = `${prefix}unsent:${Date.now()}-${String(count++).padStart(6, "0")}-${Math.random()}`;
  localStorage.setItem(key, JSON.stringify(message));
}

// Numbers stay as they were written: a long one would lose digits.
class Numeral {
  constructor(text) { this.text = text; }
  toString() { return this.text; }
}
const keepingNumbers = (_, value, context) => (typeof value === "number" ? new Numeral(context?.source ?? `${value}`) : value);

async function call(path, body) {
  const response = await fetch(`v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${stored("token")}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(15000),
    keepalive: path.includes("limit=0"),
  });
  const reply = JSON.parse(await response.text(), keepingNumbers);
  if (!response.ok) throw Object.assign(new Error(reply.detail), { status: response.status });
  return reply;
}

const forMe = () => `labeller=${encodeURIComponent(stored("name"))}`;

async function flush() {
  for (let first; (first = outbox()[0]); localStorage.removeItem(first.key)) {
    try {
      await call("labels", [first.message]);
    } catch (error) {
      if (![409, 413, 422].includes(error.status)) throw error;
      refusal = `Your answer for ${first.message.id} was not taken: ${error.message}.`;
      done = done.filter((each) => each.request.id !== first.message.id);
    }
  }
}

async function sync() {
  if (isSyncing || !element("entry").hidden) return;
  isSyncing = true;
  try {
    await flush();
    const [requests, news] = await Promise.all([call(`requests?limit=${AHEAD}&${forMe()}`), call(`task?${forMe()}`)]);
    // The reply knows nothing of what was answered or undone while it was on its way.
    const touched = new Set(outbox().map((each) => each.message.id));
    const fresh = requests.filter((each) => !touched.has(each.id));
    const kept = queue.filter((each) => touched.has(each.id) || fresh.some((other) => other.id === each.id));
    queue = [...kept, ...fresh.filter((each) => !kept.some((other) => other.id === each.id))];
    task = news;
    classes.push(...task.classes.map((each) => each.name).filter((name) => !classes.includes(name)));
    [isOffline, syncedAt] = [false, Date.now()];
  } catch (error) {
    if (error.status === 401) enter("That token is not the daemon's.");
    else isOffline = error.status === 403 || error.status === 404 ? error.message : true;
  } finally {
    isSyncing = false;
  }
  draw();
  if (!isOffline && outbox().length) sync();
}

function answer(label) {
  if (!queue.length) return;
  post(queue[0], label);
  done.push({ request: queue.shift(), label });
  task.open_requests = Math.max(task.open_requests - 1, 0);
  if (typeof label === "string" && task.task === "classification" && !classes.includes(label)) classes.push(label);
  moveOn(label === null ? "Skipped." : `Answered: ${label}`);
}

function undo() {
  if (!done.length) return;
  const { request, label } = done.pop();
  post(request, null, true);
  queue = [request, ...queue.filter((each) => each.id !== request.id)];
  moveOn(`Taken back: ${label ?? "the skip"}`);
}

function moveOn(said) {
  [element("typed").value, chosen, refusal] = ["", 0, ""];
  if (!needsTyping() && document.activeElement === element("typed")) element("event").focus();
  element("said").textContent = said;
  draw();
  sync();
}

function valueOf(value) {
  const text = (shownText) => make("dd", shownText, shownText.length > LONG_TEXT ? "long" : "");
  const isPlain = (each) => each === null || typeof each !== "object" || each instanceof Numeral;
  if (isPlain(value)) return text(`${value}`);
  if (Array.isArray(value) && value.length > LONGEST_VECTOR && value.every((each) => each instanceof Numeral))
    return text(`${value.length} numbers`);
  if (Array.isArray(value) && value.every((each) => isPlain(each) && `${each}`.length <= LONG_TEXT))
    return text(value.map(String).join(", "));
  const holder = make("dd");
  holder.append(fieldsOf(value));
  return holder;
}

function fieldsOf(object) {
  const list = make("dl");
  for (const [name, value] of Object.entries(object)) {
    const row = make("div");
    row.append(make("dt", Array.isArray(object) ? `${Number(name) + 1}.` : name), valueOf(value));
    list.append(row);
  }
  return list;
}

const isNumeric = () => task.task === "regression";
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[\s_-]+/g, " ").trim().toLowerCase();

// The classes to offer: with their keys, or else those that match what has been typed, the best first.
function offered() {
  const described = new Map(task.classes.map((each) => [each.name, each.description]));
  const isOwn = (name) => task.takes_new_classes && done.some((each) => each.label === name);
  const ownKeys = classes.every((name) => name.length === 1 && KEYS.includes(name));
  const typed = element("typed").value.trim(), words = folded(typed).split(" ");
  const all = classes
    .map((name, index) => ({ name, description: described.get(name), key: ownKeys ? name : keyAt(index) }))
    .filter((each) => described.has(each.name) || isOwn(each.name));
  if (!typed) return all;
  const has = (text) => words.every((word) => folded(text).includes(word));
  const rank = ({ name }) => (name === typed ? 0 : folded(name) === folded(typed) ? 1 : folded(name).startsWith(folded(typed)) ? 2 : has(name) ? 3 : 4);
  const found = all.filter((each) => has(`${each.name} ${each.description ?? ""}`)).map(({ key, ...rest }) => rest);
  found.sort((one, other) => rank(one) - rank(other));
  const isNew = task.takes_new_classes && !found.some((each) => rank(each) < 2);
  return [...found.slice(0, MOST_LISTED), ...(isNew ? [{ name: typed.replace(/\s+/g, " "), isNew }] : [])];
}

// Where classes are numbers, a digit could mean two things.
function keyAt(index) {
  const keys = classes.some((name) => /^\d+$/.test(name)) ? KEYS.slice(10) : KEYS;
  return classes.length > MOST_WITH_KEYS ? undefined : keys[index];
}

function drawClasses() {
  const before = JSON.stringify(options), list = element("classes"), isTyping = Boolean(element("typed").value.trim());
  options = isNumeric() ? [] : offered();
  if (JSON.stringify(options) !== before)
    list.replaceChildren(...options.map(({ name, description, key, isNew }) => {
      const button = Object.assign(make("button"), { type: "button", onclick: () => answer(name) });
      if (key) {
        button.append(Object.assign(make("kbd", key), { ariaHidden: "true" }));
        button.ariaKeyShortcuts = key;
      }
      button.append(isNew ? "Add the class " : "", make("bdi", name), description ? make("small", description) : "");
      return button;
    }));
  [...list.children].forEach((button, index) => {
    button.disabled = !queue.length;
    button.classList.toggle("chosen", isTyping && index === chosen);
  });
  list.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
}

const needsTyping = () => isNumeric() || classes.length > MOST_WITH_KEYS || !classes.length;

function draw() {
  if (!element("entry").hidden) return;
  const [request] = queue, unsent = outbox().length, labelled = done.filter((each) => each.label !== null).length;
  const open = Number(task.open_requests), others = "The open requests are with other people at the moment.";
  const waiting = isOffline || !syncedAt ? "Waiting for the daemon." : open ? others : `Nothing to label now. ${task.advice}`;
  if (shown !== (request ?? waiting)) {
    element("event").replaceChildren(request ? fieldsOf(request.event) : make("p", waiting));
    element("event").scrollTop = 0;
    if (request && needsTyping() && matchMedia("(hover: hover)").matches) element("typed").focus();
    shown = request ?? waiting;
  }
  const outage = isOffline === true ? "The daemon is not answering." : `The daemon says: ${isOffline}.`;
  const kept = unsent ? ` ${unsent} unsent ${unsent === 1 ? "answer is" : "answers are"} kept in this browser, to be sent when it does.` : "";
  const trouble = isOffline ? outage + kept : refusal;
  if (element("stale").textContent !== trouble) element("stale").textContent = trouble;
  element("progress").textContent = `${labelled} labelled by you, ${open} open`;
  Object.assign(element("bar"), { value: done.length, max: done.length + open || 1 });
  element("typed-label").textContent = isNumeric()
    ? "A number, such as 3.5, or several in brackets"
    : `Find a class${task.takes_new_classes ? ", or name a new one" : ""} (/)`;
  element("typing").hidden = !needsTyping() && !task.takes_new_classes && classes.length < 10;
  element("submit").hidden = !isNumeric();
  element("skip").disabled = !request;
  element("undo").disabled = !done.length;
  drawClasses();
}

function submitTyped(event) {
  event.preventDefault();
  const typed = element("typed").value.trim();
  if (!isNumeric()) return typed && options[chosen] && answer(options[chosen].name);
  const numbers = /^\[.*\]$/.test(typed) ? typed.slice(1, -1).split(",") : [typed];
  if (numbers.every((each) => /^\s*[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*$/i.test(each) && Number.isFinite(Number(each))))
    answer(typed.startsWith("[") ? numbers.map(Number) : Number(typed));
  else element("said").textContent = "That is not a number. Write it as 1234.5, with a point and no commas.";
}

function onKey(event) {
  if (!element("entry").hidden || event.ctrlKey || event.metaKey || event.isComposing) return;
  const inField = event.target === element("typed"), step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const key = event.altKey ? { KeyS: "s", KeyU: "u" }[event.code] : event.key.toLowerCase();
  // A number has no s or u in it, so those keys work in its field too.
  const isFree = event.altKey || !inField || isNumeric();
  const option = !inField && !event.altKey && options.find((each) => each.key === key);
  if (inField && step && options.length) {
    chosen = (chosen + step + options.length) % options.length;
    element("said").textContent = options[chosen].name;
    drawClasses();
  } else if (inField && key === "escape") {
    element("typed").value = "";
    element("event").focus();
    drawClasses();
  } else if (!inField && key === "/") element("typed").focus();
  // A key that is held down must not answer one event after another.
  else if (event.repeat && (option || ["enter", " "].includes(key) || (isFree && ["s", "u"].includes(key)))) {
    if (inField && key === " ") return;
  } else if (isFree && key === "s") answer(null);
  else if (isFree && key === "u") undo();
  else if (option) answer(option.name);
  else return;
  event.preventDefault();
}

function enter(complaint = "") {
  const needsToken = Boolean(complaint) || !stored("token");
  for (const id of ["desk", "bar", "who"]) element(id).hidden = true;
  element("entry").hidden = false;
  element("token-row").hidden = !needsToken;
  element("token").required = needsToken;
  element("name").value = stored("name") ?? "";
  element("stale").textContent = complaint + (complaint && outbox().length ? " Your unsent answers are kept." : "");
  element(needsToken ? "token" : "name").focus();
}

function start() {
  for (const id of ["desk", "bar", "who"]) element(id).hidden = false;
  element("entry").hidden = true;
  element("who").textContent = `Not ${stored("name")}?`;
  element("event").focus();
  draw();
  sync();
}

function letGo() {
  if (!element("entry").hidden || outbox().length) return;
  call(`requests?limit=0&${forMe()}`).catch(() => {});
}

element("entry").onsubmit = (event) => {
  event.preventDefault();
  if (element("token").required) localStorage.setItem(`${prefix}token`, element("token").value.trim());
  localStorage.setItem(`${prefix}name`, element("name").value.trim());
  start();
};
element("who").onclick = () => {
  letGo();
  [queue, done] = [[], []];
  enter();
};
element("typing").onsubmit = submitTyped;
element("typed").oninput = () => {
  chosen = 0;
  drawClasses();
};
element("skip").onclick = () => answer(null);
element("undo").onclick = undo;
addEventListener("keydown", onKey);
for (const type of ["keydown", "pointerdown", "pointermove", "focus"]) addEventListener(type, () => (activeAt = Date.now()));
addEventListener("pagehide", letGo);
addEventListener("beforeunload", (event) => isOffline && outbox().length && event.preventDefault());

// Somebody who has walked away stops renewing their leases, so their requests go to others.
setInterval(() => {
  const isHere = !document.hidden && Date.now() - activeAt < AWAY_MS;
  const isDue = isOffline || !queue.length || Date.now() - syncedAt > RENEW_MS;
  if (outbox().length || (isHere && isDue)) sync();
}, POLL_MS);

function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) localStorage.setItem(`${prefix}token`, token);
  history.replaceState(null, "", location.pathname);
  if (stored("token") && stored("name")) start();
  else enter();
}
addEventListener("hashchange", takeToken);
takeToken();
