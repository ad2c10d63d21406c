// The page to play on. Whatever comes from the server goes into it as text, never as markup.

import { Client, isLogin } from "./jobserver.js";

const MAX_LINES = 1000;
const MAX_HISTORY = 100;
const STORAGE_KEY = `jobserver page ${location.pathname}`;
const STATUS_WORDS = { reconnecting: "Reconnecting", closed: "Closed" };

const OWN_NAME = /^\* (?:Welcome,|You are now|Logged in as) ([^\s.]+)\./;
const JOINED = /^\* (?:You joined (\S+)\.|Room (\S+) was restored\.)$/;
const ARENA = /^\* (?:hit \[NAME\]|Ogre is) /;
// eslint-disable-next-line no-control-regex -- a game may colour its lines for telnet
const COLOURS = /\x1b\[[0-?]*[ -/]*[@-~]/g;

/** @typedef {"server" | "typed" | "local"} Source */

const blankState = () => ({
  name: "",
  room: "lobby",
  isArena: false,
  hasLogin: false,
  isOutside: false, // until it logs in
  isPrivate: false, // the lines and the history are those of a user who logged in
  /** @type {[Source, string][]} */
  lines: [],
  /** @type {string[]} */
  history: [],
});

/** What a reload brings back. */
let state = blankState();
/** @type {typeof state | undefined} A user's stored state. It is shown only once their session has resumed. */
let withheld;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const input = /** @type {HTMLInputElement} */ (byId("input"));
const [log, scroller, newest] = ["log", "scroller", "newest"].map(byId);

/** @type {Client} */
let client;
let status = "";
let triedLogin = "";
let login = ""; // the line that succeeded, to send again after a reset; it is never stored or shown
let isBack = false; // from the browser's cache, and not yet connected
let following = true; // the newest line
let shape = measure(); // of the scrollback, when it last moved
let recalled = 0; // how far back in the history the input is
let draft = "";
let composing = false;

// The scrollback

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(string | Node)} children
 */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** @param {string} notice */
function weightOf(notice) {
  if (JOINED.test(notice)) return "heading";
  if (notice.includes("!")) return "alarm";
  return notice.split(/[\s.,:']/).some((word) => word === "You" || word === state.name) ? "" : "notice";
}

/**
 * @param {Source} source
 * @param {string} line
 */
function rendered(source, line) {
  if (source !== "server") return element("p", source, line);
  const chat = /^<(\S+)> (.*)$/s.exec(line);
  if (chat) {
    const name = element("bdi", "", chat[1]);
    const hue = [...chat[1]].reduce((sum, letter) => (sum * 31 + 47 * letter.charCodeAt(0)) % 360, 0);
    name.style.setProperty("--hue", String(hue));
    return element("p", "chat", name, " ", chat[2]);
  }
  const entry = /^\* (\S+(?: \S+){0,3}) {2,}(.*)$/s.exec(line);
  if (entry) return element("p", "entry", element("code", "", entry[1]), element("span", "", entry[2]));
  if (line.startsWith("* ")) return element("p", weightOf(line), line.slice(2));
  return element("p", line.startsWith("! ") ? "error" : "", line);
}

/**
 * @param {Source} source
 * @param {string} line
 */
function show(source, line) {
  log.append(rendered(source, line));
  if (state.lines.push([source, line]) > MAX_LINES) {
    state.lines.shift();
    log.firstChild?.remove();
  }
  newest.hidden = following;
  if (following) requestAnimationFrame(() => following && follow());
}

/** @param {typeof state} next */
function showState(next) {
  state = next;
  log.replaceChildren(...state.lines.map(([source, line]) => rendered(source, line)));
  showWhereabouts();
  follow();
}

/** Whoever plays next must not see what the last user saw or typed. */
function forgetUser() {
  if (!state.isPrivate) return;
  recalled = 0;
  showState({ ...blankState(), hasLogin: true });
}

/** @param {boolean} wanted */
function setFollowing(wanted) {
  following = wanted;
  newest.hidden ||= wanted;
  // The browser keeps the reader's place as old lines go. While following, that would look like scrolling back.
  scroller.style.overflowAnchor = wanted ? "none" : "auto";
}

function follow() {
  setFollowing(true);
  scroller.scrollTop = scroller.scrollHeight;
  shape = measure();
}

function measure() {
  return { top: scroller.scrollTop, whole: scroller.scrollHeight, seen: scroller.clientHeight };
}

function showWhereabouts() {
  const room = /^match-[0-9a-f]{20}$/.test(state.room) ? "a match" : state.room;
  const place = state.isOutside ? "outside" : state.room === "lobby" ? "lobby" : state.isArena ? "arena" : "room";
  byId("name").textContent = state.name;
  byId("room").textContent = state.isOutside ? "is not logged in" : state.name && `in ${room}`;
  byId("introduce").textContent = state.hasLogin ? "Log in" : "Choose a name";
  byId("introduce").dataset.begin = state.hasLogin ? "/login " : "/name ";
  document.body.dataset.place = status === "closed" ? "closed" : place;
}

// The connection

/** @param {string} line */
function hear(line) {
  if (status === "reconnecting" && state.lines.at(-1)?.[1] === line) return; // each try may bring the same refusal
  if (line.startsWith("* Logged in as ")) {
    if (triedLogin && triedLogin !== login) forgetUser();
    [login, triedLogin, state.isPrivate] = [triedLogin || login, "", true];
  }
  const joined = JOINED.exec(line);
  if (joined) Object.assign(state, { room: joined[1] ?? joined[2], isArena: false });
  state.name = OWN_NAME.exec(line)?.[1] ?? state.name;
  state.isArena ||= ARENA.test(line);
  state.isOutside = /^\* Welcome, \S+ Log in/.test(line) || (state.isOutside && !joined);
  state.hasLogin ||= state.isOutside || /^(\* Logged in as|! name_fixed:)/.test(line);
  if (line === "* Bye.") login = "";
  show("server", line.replace(COLOURS, ""));
  showWhereabouts();
}

/** @param {import("./jobserver.js").Status} news */
function noteStatus(news) {
  if (news === "reconnecting" && !status && !/^(localhost|[\d.]+|\[.*\])$/.test(location.hostname)) {
    show("local", `Can't connect. The server may need --web-origin ${location.origin}`);
  }
  status = byId("status").dataset.status = news;
  byId("status").textContent = news === "reconnecting" || news === "closed" ? STATUS_WORDS[news] : "Connected";
  input.disabled = news === "closed";
  if (news === "resumed" && isBack) restore(); // only by now is the last page sure to have stored its state
  if (news === "resumed" && withheld) showState({ ...withheld, lines: [...withheld.lines, ...state.lines] });
  if (news !== "reconnecting") [withheld, isBack] = [undefined, false];
  if (news === "reset" || news === "connected") {
    if (!login) forgetUser();
    if (news === "reset") show("local", "Your session had ended, so this is a new one.");
    Object.assign(state, { room: "lobby", isArena: false, isOutside: false });
    if (login) client.send((triedLogin = login));
    else if (!state.hasLogin && !/^(guest-\d+)?$/.test(state.name)) client.send(`/name ${state.name}`);
  }
  showWhereabouts();
  if (document.hidden) store();
}

/** @param {import("./jobserver.js").Undelivered} lost */
function noteUndelivered({ unsent }) {
  if (unsent.length) show("local", "What you typed was not sent.");
  else if (status !== "closed") show("local", "What you typed last may not have arrived.");
}

function connect() {
  client = new Client();
  client.addEventListener("line", (event) => hear(event.detail));
  client.addEventListener("status", (event) => noteStatus(event.detail));
  client.addEventListener("undelivered", (event) => noteUndelivered(event.detail));
}

/** @param {string} line */
function send(line) {
  if (isLogin(line)) {
    triedLogin = line;
    show("typed", "/login ••••");
  } else if (line.normalize("NFKC").startsWith("/") || status === "reconnecting") {
    show("typed", line);
  }
  try {
    client.send(line);
  } catch (error) {
    show("local", /** @type {Error} */ (error).message);
  }
  follow();
}

// The player

// Only the form sends, never a key. An input method that Enter ends makes two key events, but one submission.
byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  if (composing) {
    input.blur(); // or the unfinished syllable would come back in the next line
    input.focus();
  }
  const line = input.value.trim();
  input.value = draft = "";
  recalled = 0;
  if (!line) return;
  if (!isLogin(line) && line !== state.history.at(-1)) state.history = [...state.history, line].slice(-MAX_HISTORY);
  send(line);
});

input.addEventListener("compositionstart", () => (composing = true));
input.addEventListener("compositionend", () => (composing = false));

input.addEventListener("keydown", (event) => {
  const step = { ArrowUp: 1, ArrowDown: -1 }[event.key];
  if (!step || event.isComposing) return;
  event.preventDefault();
  if (!recalled) draft = input.value;
  recalled = Math.min(Math.max(recalled + step, 0), state.history.length);
  input.value = recalled ? state.history[state.history.length - recalled] : draft;
});

for (const button of document.querySelectorAll("button")) {
  // The input keeps the focus if it has it, and so a phone's keyboard neither opens nor closes.
  button.addEventListener("mousedown", (event) => event.preventDefault());
  button.addEventListener("click", () => {
    if (button.dataset.send) send(button.dataset.send);
    if (button.dataset.begin) Object.assign(input, { value: button.dataset.begin }).focus();
  });
}

byId("again").addEventListener("click", () => {
  noteStatus("reconnecting");
  connect();
});
newest.addEventListener("click", follow);

scroller.addEventListener("scroll", () => {
  const [before, now] = [shape, (shape = measure())];
  // It also moves when its contents or the window change, and that is not the player looking back.
  const wentUp = now.top < before.top && now.whole === before.whole && now.seen === before.seen;
  setFollowing(now.whole - now.top - now.seen < 30 || (following && !wentUp));
});
new ResizeObserver(() => following && follow()).observe(scroller);

// Across a reload. It is stored at the same moments as the client's session, so the two agree.

function store() {
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(withheld ?? state));
  } catch {
    // There is no storage, or it is full.
  }
}

function restore() {
  let stored = state;
  try {
    stored = { ...state, ...JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "{}") };
  } catch {
    // There is no storage.
  }
  withheld = stored.isPrivate ? stored : undefined;
  showState(withheld ? { ...blankState(), hasLogin: true } : stored);
}

addEventListener("pagehide", store);
addEventListener("pageshow", (event) => {
  if (!event.persisted) return;
  login = triedLogin = ""; // the player may have logged out on another page
  isBack = true;
  restore();
});
document.addEventListener("visibilitychange", () => document.hidden && store());
restore();
connect();
