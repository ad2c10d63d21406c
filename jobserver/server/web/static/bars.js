// Meters and countdowns. A countdown runs with no news from the server, so it is moved here at each frame.

import { h } from "./dom.js";
import { duration } from "./words.js";

/** @typedef {import("./jobserver.js").Countdown} Countdown */

const countdowns = /** @type {HTMLCollectionOf<HTMLElement & { countdown: Countdown }>} */ (
  document.getElementsByClassName("countdown")
);
let frame = 0;

/**
 * @param {number} value
 * @param {number} max
 * @param {string} name
 */
export function meter(value, max, name) {
  const part = max > 0 ? Math.min(Math.max(value / max, 0), 1) : 0;
  const aria = { "aria-label": name, "aria-valuenow": value, "aria-valuemax": max };
  const text = [value, max].map((number) => +number.toFixed(2)).join(" / ");
  return h("span", { className: "bar meter", role: "meter", "--part": part, "data-low": part <= 0.3, ...aria }, text);
}

/**
 * A screen reader reads a timer when it is asked to, and not as it changes.
 * @param {Countdown} countdown
 * @param {Record<string, any>} props
 */
export function countdownBar(countdown, props) {
  return h("span", { className: "bar countdown", role: "timer", countdown, ...props }, "…");
}

/** Call it after each redraw. It goes on by itself for as long as a countdown runs. */
export function moveCountdowns() {
  cancelAnimationFrame(frame);
  let isRunning = false;
  for (const bar of countdowns) {
    const { remaining, paused, duration: whole } = bar.countdown;
    const [text, node] = [duration(remaining), /** @type {Text} */ (bar.firstChild)];
    if (node.data !== text) node.data = text;
    bar.style.setProperty("--part", (remaining < whole ? remaining / whole : 1).toFixed(3));
    bar.classList.toggle("paused", paused);
    isRunning ||= !paused && remaining > 0;
  }
  if (isRunning) frame = requestAnimationFrame(moveCountdowns);
}
