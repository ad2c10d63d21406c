// The page to play any game on. This module has the connection and who is playing, and has the others draw.

import { Board, drawBoard, showError } from "./board.js";
import { byId, h, patch } from "./dom.js";
import { begin, history, input, onLine, replaceHistory } from "./input.js";
import { Client, isLogin } from "./jobserver.js";
import { follow, lines, replaceLines, show, showWaiting } from "./log.js";
import { roomName } from "./words.js";

const STORAGE_KEY = `jobserver page ${location.pathname}`;
const STATUS_WORDS = { reconnecting: "Reconnecting", closed: "Closed" };

/**
 * @typedef {object} Memory What a reload brings back.
 * @property {string} name A guest's, to take again in a new session.
 * @property {string | null} user Whose lines and history these are, if anyone has logged in.
 * @property {import("./log.js").Line[]} lines
 * @property {string[]} history
 */

/** @type {() => Memory} */
const blank = () => ({ name: "", user: null, lines: [], history: [] });

let { name, user } = blank();
/** @type {Memory | undefined} A user's stored memory. It is shown only once their session has resumed. */
let withheld;

/** @type {Client} */
let client;
let status = "";
/** @type {Board | undefined} */
let board;
let place = ""; // what the board is for
let offers = { login: false, rename: false };
let triedLogin = "";
let login = ""; // the line that succeeded, to send again after a reset; it is never stored or shown
let isBack = false; // from the browser's cache, and not yet connected
/** @type {string[]} What was typed while the link was down, as it is shown. */
let waiting = [];
let frame = 0;
let hasLostFocus = false;

// Drawing

function redraw() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    const focused = document.activeElement;
    if (board?.needsLogin) offers = { login: true, rename: false };
    offers = board?.description ?? offers;
    drawHeader();
    drawBoard(board);
    keepFocus(focused);
  });
}

function drawHeader() {
  const { me, room } = client;
  const [isClosed, isGuest] = [status === "closed", !me?.user_id];
  const isInRoom = board && room && room !== "lobby";
  const where = room ? `${me?.spectator ? "watching" : "in"} ${roomName(room)}` : "is not logged in";
  patch(byId("whereabouts"), board && me ? [h("bdi", {}, me.name), ` ${where}`] : []);

  /** @type {(text: string, onclick: () => unknown, className?: string) => import("./dom.js").Tree} */
  const button = (text, onclick, className = "") => h("button", { key: text, onclick, className }, text);
  patch(byId("commands"), [
    isClosed && button("Connect again", connectAgain, "primary"),
    board && !isInRoom && offers.login && isGuest && button("Log in", () => begin("/login "), "primary"),
    board && !isInRoom && offers.rename && isGuest && button("Choose a name", () => begin("/name ")),
    isInRoom && me?.spectator && button("Play", () => client.join(room).catch(showError), "primary"),
    isInRoom && !me?.spectator && button("Invite", () => show("result", `A friend can come with /join ${room}`)),
    isInRoom && button("Leave", () => client.leave().catch(showError)),
  ]);
}

/**
 * When what had the focus is gone, it goes to the game, from where Tab leads to the controls. On a control, a key that
 * was meant for the last one would do something else, and in the input a phone would open its keyboard.
 * @param {Element | null} focused
 */
function keepFocus(focused) {
  input.disabled = status === "closed";
  const isUsable = focused?.getClientRects().length && !focused.matches(":disabled");
  const hasMoved = isUsable && focused !== document.activeElement; // among its siblings
  if (hasMoved && focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  hasLostFocus = !isUsable || (hasLostFocus && focused?.id === "scroller");
  if (!hasLostFocus) return;
  hasLostFocus = Boolean(byId("game").hidden); // a new room's board may be on its way
  byId(hasLostFocus ? "scroller" : "board").focus({ preventScroll: true });
}

// Who is playing, and where

/** @param {Memory} memory */
function recall(memory) {
  ({ name, user } = memory);
  replaceLines(memory.lines);
  replaceHistory(memory.history);
}

/** Whoever plays next must not see what the last user saw or typed. */
function forgetUser() {
  if (user !== null) recall(blank());
}

function noteIdentity() {
  const { me } = client;
  if (!me || status === "reconnecting") return;
  if (me.user_id !== null && me.user_id !== user) {
    forgetUser();
    user = me.user_id;
  }
  name = me.user_id === null && !/^guest-\d+$/.test(me.name) ? me.name : name;
}

function noteView() {
  noteIdentity();
  const now = JSON.stringify([client.room, client.me?.spectator]);
  if (!board || now !== place) {
    board?.end();
    [board, place] = [new Board(client, redraw), now];
  }
  redraw();
}

// The connection

/** @param {string} line */
function hear(line) {
  if (status === "reconnecting" && lines.at(-1)?.[1] === line) return; // each try may bring the same refusal
  noteIdentity();
  if (line.startsWith("* Logged in as ")) [login, triedLogin] = [triedLogin || login, ""];
  if (line === "* Bye.") login = "";
  show("server", line);
  redraw();
}

/** @param {import("./jobserver.js").Status} news */
function noteStatus(news) {
  if (news === "reconnecting" && !status && !/^(localhost|[\d.]+|\[.*\])$/.test(location.hostname)) {
    show("local", `Can't connect. The server may need --web-origin ${location.origin}`);
  }
  status = byId("status").dataset.status = document.body.dataset.status = news;
  byId("status").textContent = news === "reconnecting" || news === "closed" ? STATUS_WORDS[news] : "Connected";
  if (news === "resumed" && isBack) restore(); // only by now is the last page sure to have stored its memory
  if (news === "resumed" && withheld) recall({ ...withheld, lines: [...withheld.lines, ...lines] });
  if (news !== "reconnecting") {
    [withheld, isBack] = [undefined, false];
    // The room will repeat the chat that has now gone out. What was dropped is shown here, or nowhere.
    const wentOut = news === "resumed" || news === "connected";
    for (const line of waiting) if (!wentOut || isCommand(line)) show("typed", line);
    showWaiting((waiting = []));
  }
  if (news !== "reconnecting" && news !== "resumed") {
    board?.end();
    board = undefined;
  }
  if (news === "reset" || news === "connected") startSession(news === "reset");
  if (news === "closed") explainClosing();
  redraw();
  if (document.hidden) store();
}

/** @param {boolean} isReset */
function startSession(isReset) {
  if (!login && user !== client.me?.user_id) forgetUser();
  if (isReset) show("local", "Your session had ended, so this is a new one.");
  if (login) client.send((triedLogin = login));
  else if (name && !client.me?.user_id) client.send(`/name ${name}`);
}

function explainClosing() {
  if (client.closeReason === "login_required" && !offers.login) show("local", "Log in on this site first.");
}

/** @param {import("./jobserver.js").Undelivered} lost */
function noteUndelivered({ unsent }) {
  if (unsent.length) show("local", "What you typed was not sent.");
  else if (status !== "closed") show("local", "What you typed last may not have arrived.");
}

function connect() {
  client = new Client();
  client.addEventListener("line", (event) => hear(event.detail));
  client.addEventListener("view", noteView);
  client.addEventListener("event", (event) => {
    board?.noteEvent(event.detail);
    redraw();
  });
  client.addEventListener("status", (event) => noteStatus(event.detail));
  client.addEventListener("undelivered", (event) => noteUndelivered(event.detail));
}

function connectAgain() {
  input.disabled = false;
  noteStatus("reconnecting");
  connect();
}

/** @param {string} line */
function isCommand(line) {
  return line.normalize("NFKC").startsWith("/");
}

onLine((line) => {
  const shown = isLogin(line) ? "/login ••••" : line;
  if (isLogin(line)) triedLogin = line;
  try {
    client.send(line);
    if (status === "reconnecting") showWaiting((waiting = [...waiting, shown]));
    else if (isCommand(shown)) show("typed", shown);
  } catch (error) {
    show("local", /** @type {Error} */ (error).message);
  }
  follow();
});

// A field keeps the focus when a button is pressed, and so a phone's keyboard neither opens nor closes.
addEventListener("mousedown", (event) => {
  if (event.target instanceof Element && event.target.closest("button")) event.preventDefault();
});
byId("actions").addEventListener("change", redraw);

// Across a reload. It is stored at the same moments as the client's session, so the two agree.

function store() {
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(withheld ?? { name, user, lines, history }));
  } catch {
    // There is no storage, or it is full.
  }
}

function restore() {
  let stored = { name, user, lines, history };
  try {
    stored = { ...stored, ...JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "{}") };
  } catch {
    // There is no storage.
  }
  withheld = stored.user === null ? undefined : stored;
  recall(withheld ? blank() : stored);
}

addEventListener("pagehide", store);
addEventListener("pageshow", (event) => {
  if (!event.persisted) return;
  login = triedLogin = ""; // the player may have logged out on another page
  isBack = true;
  board?.end();
  board = undefined;
  redraw();
  restore();
});
document.addEventListener("visibilitychange", () => document.hidden && store());
restore();
connect();
