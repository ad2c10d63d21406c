// The box in which the player types lines, and its history.

import { byId } from "./dom.js";
import { isLogin } from "./jobserver.js";

const MAX_HISTORY = 100;

export const input = /** @type {HTMLInputElement} */ (byId("input"));

/** @type {string[]} */
export let history = [];
let recalled = 0; // how far back in the history the box is
let draft = "";
let composing = false;

/** @param {string[]} next */
export function replaceHistory(next) {
  [history, recalled] = [next, 0];
}

/** @param {string} text The start of a line, for the player to finish. */
export function begin(text) {
  input.value = text;
  input.focus();
}

/** @param {(line: string) => void} send */
export function onLine(send) {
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
    if (!isLogin(line) && line !== history.at(-1)) history = [...history, line].slice(-MAX_HISTORY);
    send(line);
  });
}

input.addEventListener("compositionstart", () => (composing = true));
input.addEventListener("compositionend", () => (composing = false));

input.addEventListener("keydown", (event) => {
  const step = { ArrowUp: 1, ArrowDown: -1 }[event.key];
  if (!step || event.isComposing) return;
  event.preventDefault();
  if (!recalled) draft = input.value;
  recalled = Math.min(Math.max(recalled + step, 0), history.length);
  input.value = recalled ? history[history.length - recalled] : draft;
});
