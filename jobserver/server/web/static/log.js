// The scrollback. It follows the newest line, unless the player has scrolled back to read.

import { byId, draw, h, patch } from "./dom.js";
import { withoutMatchNames } from "./words.js";

const MAX_LINES = 1000;
const JOINED = /^\* You (?:joined|are watching) /;
// eslint-disable-next-line no-control-regex -- a game may colour its lines for telnet
const COLOURS = /\x1b\[[0-?]*[ -/]*[@-~]/g;

/** @typedef {[source: "server" | "typed" | "result" | "local", text: string]} Line */

const [log, scroller, newest] = ["log", "scroller", "newest"].map(byId);

/** @type {Line[]} */
export let lines = [];
let following = true;
let shape = measure(); // when it last moved
let frame = 0;

/** @param {Line} line */
export function show(...line) {
  log.append(draw(tree(line)));
  if (lines.push(line) > MAX_LINES) {
    lines.shift();
    log.firstChild?.remove();
  }
  newest.hidden = following;
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    if (following) follow();
  });
}

/** @param {Line[]} next */
export function replaceLines(next) {
  lines = next.slice(-MAX_LINES);
  log.replaceChildren(...lines.map((line) => draw(tree(line))));
  follow();
}

/** @param {string[]} texts What the player has typed, and waits for a connection. It is shown below the lines. */
export function showWaiting(texts) {
  patch(
    byId("waiting"),
    texts.map((text) => h("p", { className: "typed" }, text, " ", h("small", {}, "waiting"))),
  );
}

export function follow() {
  setFollowing(true);
  scroller.scrollTop = scroller.scrollHeight;
  shape = measure();
}

/** @param {Line} line */
function tree([source, text]) {
  if (source !== "server") return h("p", { className: source }, text);
  const plain = text.replace(COLOURS, "");
  const chat = /^<(\S+)> (.*)$/s.exec(plain);
  if (chat) {
    const hue = [...chat[1]].reduce((sum, letter) => (sum * 31 + 47 * letter.charCodeAt(0)) % 360, 0);
    return h("p", { className: "chat" }, h("bdi", { "--hue": hue }, chat[1]), " ", chat[2]);
  }
  const line = withoutMatchNames(plain);
  const error = /^! (\w+): (.*)$/s.exec(line);
  if (error) return h("p", { className: "error" }, error[2], " ", h("small", {}, error[1]));
  const entry = /^\* (\S+(?: \S+){0,3}) {2,}(.*)$/s.exec(line);
  if (entry) return h("p", { className: "entry" }, h("code", {}, entry[1]), h("span", {}, entry[2]));
  if (!line.startsWith("* ")) return h("p", { className: line.startsWith("! ") ? "error" : "" }, line);
  return h("p", { className: JOINED.test(line) ? "heading" : line.includes("!") ? "alarm" : "notice" }, line.slice(2));
}

/** @param {boolean} wanted */
function setFollowing(wanted) {
  following = wanted;
  newest.hidden ||= wanted;
  // The browser keeps the reader's place as old lines go. While following, that would look like scrolling back.
  scroller.style.overflowAnchor = wanted ? "none" : "auto";
}

function measure() {
  return { top: scroller.scrollTop, whole: scroller.scrollHeight, seen: scroller.clientHeight };
}

newest.addEventListener("click", follow);
scroller.addEventListener("scroll", () => {
  const [before, now] = [shape, (shape = measure())];
  // It also moves when its contents or the window change, and that is not the player looking back.
  const wentUp = now.top < before.top && now.whole === before.whole && now.seen === before.seen;
  setFollowing(now.whole - now.top - now.seen < 30 || (following && !wentUp));
});
new ResizeObserver(() => following && follow()).observe(scroller);
