// Draws a room's views, and any other value, from its shape alone. docs/page.md gives the rules.

import { countdownBar, meter } from "./bars.js";
import { h } from "./dom.js";
import { Countdown } from "./jobserver.js";
import { clipped, label } from "./words.js";

// A view may be half a megabyte, and change 20 times a second.
const MAX_VALUES = 500; // in one view
const MAX_ITEMS = 100; // in one list or dict
const MAX_DEPTH = 6;
const MAX_TEXT = 1000;
const MAX_CARDS = 12;
const MAX_COLUMNS = 12;

/** @typedef {import("./dom.js").Tree} Tree */
/** @typedef {import("./jobserver.js").Json} Json */

/** @type {Map<string, { value: unknown, me: string, tree: Tree }>} */
let lastPanels = new Map();

/**
 * @param {[string, unknown][]} views
 * @param {string} me The player's name, whose card is marked.
 */
export function panels(views, me) {
  lastPanels = new Map(
    views.map(([name, value]) => {
      const last = lastPanels.get(name); // a view that has not changed is the same object
      return [name, last && last.value === value && last.me === me ? last : { value, me, tree: panel(name, value, me) }];
    }),
  );
  return [...lastPanels.values()].map(({ tree }) => tree);
}

/**
 * @param {string} name
 * @param {unknown} value
 * @param {string} me
 */
function panel(name, value, me) {
  const tree = new Drawing(me).value(value, label(name));
  const isWide = ["cards", "table"].includes(tree.props.className);
  const props = { key: name, className: isWide ? "panel wide" : "panel", "aria-label": label(name) };
  return h("section", props, h("h2", {}, label(name)), tree);
}

/**
 * @param {unknown} value
 * @returns {value is Json}
 */
export function isRecord(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Countdown);
}

/** @param {unknown} value A result, an event's data, or a choice. */
export function asText(value) {
  return clipped(typeof value === "string" ? value : JSON.stringify(value), MAX_TEXT);
}

/** @param {any} value */
function isMeter(value) {
  return typeof value?.value === "number" && typeof value.max === "number" && Object.keys(value).length === 2;
}

/** One view's drawing, which stops when it has drawn its share of values. */
class Drawing {
  #left = MAX_VALUES;
  #me;

  /** @param {string} me */
  constructor(me) {
    this.#me = me;
  }

  /**
   * @param {any} value
   * @param {string} name What a screen reader calls a bar.
   * @returns {Tree}
   */
  value(value, name, depth = 0) {
    this.#left -= 1;
    if (value instanceof Countdown) return countdownBar(value, { "aria-label": name });
    if (isMeter(value)) return meter(value.value, value.max, name);
    if (value === null || value === undefined || value === "") return h("span", { className: "none" }, "–");
    if (typeof value !== "object") return h("span", { className: "text" }, scalar(value));

    const isList = Array.isArray(value);
    const keys = Object.keys(value);
    if (!keys.length) return h("span", { className: "none" }, "empty");
    if (depth >= MAX_DEPTH) return h("span", { className: "none" }, isList ? "[…]" : "{…}");
    const first = keys.slice(0, MAX_ITEMS).map((key) => value[key]);
    if (first.every((item) => isRecord(item) && !isMeter(item))) {
      if (keys.length <= MAX_CARDS && first.every((item) => typeof item.name === "string")) {
        return h("ul", { className: "cards" }, ...this.#some(keys, "li", (key) => this.#card(value[key], depth + 1)));
      }
      const columns = [...new Set(first.flatMap(Object.keys))];
      const areAlike = columns.some((column) => first.every((item) => Object.hasOwn(item, column)));
      if (areAlike && columns.length <= MAX_COLUMNS) return this.#table(value, keys, columns, depth);
    }
    return isList ? this.#list(value, name, depth) : this.#fields(value, keys, depth);
  }

  /**
   * As many as there is room for, and then how many are left out.
   * @template T
   * @param {T[]} items
   * @param {string} tag
   * @param {(item: T) => Tree} drawItem
   */
  #some(items, tag, drawItem) {
    const drawn = [];
    while (drawn.length < Math.min(items.length, MAX_ITEMS) && this.#left > 0) drawn.push(drawItem(items[drawn.length]));
    const more = `and ${(items.length - drawn.length).toLocaleString("en")} more`;
    if (drawn.length === items.length) return drawn;
    return [...drawn, h(tag, { className: "none" }, tag === "tr" ? h("td", { colSpan: MAX_COLUMNS }, more) : more)];
  }

  /**
   * @param {unknown[]} list
   * @param {string} name
   * @param {number} depth
   */
  #list(list, name, depth) {
    // A key keeps a selected item in its place while a list of lines moves up.
    const key = (/** @type {unknown} */ item) => (typeof item === "string" ? item : undefined);
    const items = this.#some(list, "li", (item) => h("li", { key: key(item) }, this.value(item, name, depth + 1)));
    return h("ul", { className: "list" }, ...items);
  }

  /**
   * @param {Json} record
   * @param {string[]} keys
   * @param {number} depth
   */
  #fields(record, keys, depth) {
    const rows = this.#some(keys, "div", (key) =>
      h("div", { key }, h("dt", {}, keyText(key)), h("dd", {}, this.value(record[key], keyText(key), depth + 1))),
    );
    return h("dl", {}, ...rows);
  }

  /**
   * @param {Json} record
   * @param {number} depth
   */
  #card(record, depth) {
    const [name, isMine] = [clipped(record.name, 100), record.name === this.#me];
    const keys = Object.keys(record).filter((key) => key !== "name" && record[key] !== null);
    this.#left -= 1;
    return h(
      "li",
      { key: name, className: isMine ? "card mine" : "card", "aria-label": name },
      h("h3", {}, h("bdi", {}, name), isMine && h("small", {}, "you")),
      this.#fields(record, keys, depth),
    );
  }

  /**
   * @param {Json} records A list, or a dict, whose keys then head the rows.
   * @param {string[]} keys
   * @param {string[]} columns
   * @param {number} depth
   */
  #table(records, keys, columns, depth) {
    const isDict = !Array.isArray(records);
    const head = h("tr", {}, isDict && h("td", {}), ...columns.map((column) => h("th", {}, keyText(column))));
    const rows = this.#some(keys, "tr", (key) => {
      const own = (/** @type {string} */ column) => (Object.hasOwn(records[key], column) ? records[key][column] : null);
      const cells = columns.map((column) => h("td", {}, this.value(own(column), keyText(column), depth + 2)));
      return h("tr", { key }, isDict && h("th", { scope: "row" }, keyText(key)), ...cells);
    });
    return h("div", { className: "table" }, h("table", {}, h("thead", {}, head), h("tbody", {}, ...rows)));
  }
}

/** @param {string} key It may be a player's name or id, so its letters are left as they are. */
function keyText(key) {
  return clipped(key, 100).replace(/(?<=[a-z])_(?=[a-z])/g, " ");
}

/** @param {string | number | boolean} value */
function scalar(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "number") return String(Math.abs(value) < 1 ? +value.toPrecision(3) : +value.toFixed(3));
  return clipped(value, MAX_TEXT);
}
