// Draws each action as a button, or as a form of its parameters. docs/page.md gives the rules.

import { countdownBar } from "./bars.js";
import { h } from "./dom.js";
import { Countdown } from "./jobserver.js";
import { asText, isRecord } from "./views.js";
import { clipped, label } from "./words.js";

const MAX_CHOICES = 200;

/** @typedef {import("./jobserver.js").Json} Json */
/** @typedef {import("./jobserver.js").Parameter} Parameter */
/** @typedef {import("./jobserver.js").Description["actions"][number]} Action */
/** @typedef {(name: string, args: Json) => Promise<boolean>} Call It gives whether the call has succeeded. */

/** @type {Map<string, string>} What the player has picked from each view of choices, as JSON. */
const picked = new Map();

/**
 * @param {Action[]} actions
 * @param {Json} view
 * @param {Call} call
 * @returns The controls, and the views that are left to draw, as they are not about the controls.
 */
export function controls(actions, view, call) {
  const names = new Set(actions.map((action) => action.name));
  const parameters = new Set(actions.flatMap((action) => action.parameters.map(({ name }) => `${name}_choices`)));
  /** @type {Map<string, unknown[]>} */
  const choices = new Map();
  /** @type {Map<string, unknown>} */
  const states = new Map();
  /** @type {[string, unknown][]} */
  const otherViews = [];
  for (const [name, value] of Object.entries(view)) {
    if (parameters.has(name) && Array.isArray(value)) choices.set(name.replace(/_choices$/, ""), value);
    else if (isAboutButtons(value, names)) for (const entry of Object.entries(value)) states.set(...entry);
    else otherViews.push([name, value]);
  }
  const pickers = [...choices].map(([name, values]) => picker(name, values));
  const forms = actions.map((action) => form(action, states.get(action.name), choices, call));
  return { trees: [...pickers, ...forms], otherViews };
}

/**
 * @param {unknown} value
 * @param {Set<string>} actions
 */
function isAboutButtons(value, actions) {
  const entries = isRecord(value) ? Object.entries(value) : [];
  const isState = (/** @type {unknown} */ part) => part === null || part === !!part || part instanceof Countdown;
  return entries.length > 0 && entries.every(([key, part]) => actions.has(key) && isState(part));
}

/**
 * One row of options, for all the actions that have this parameter.
 * @param {string} name
 * @param {unknown[]} values
 */
function picker(name, values) {
  const current = pick(name, values);
  const options = values.slice(0, MAX_CHOICES).map((value, at) => {
    const [key, checked] = [JSON.stringify(value), at === current];
    const radio = h("input", { type: "radio", name, checked, onchange: () => picked.set(name, key) });
    return h("label", { key }, radio, h("bdi", {}, clipped(asText(value), 40)));
  });
  const props = { key: name, className: "picker", role: "radiogroup", "aria-label": label(name) };
  return h("div", props, h("span", {}, label(name)), ...options, !values.length && h("span", {}, "–"));
}

/**
 * Where the player's pick is, or else the first.
 * @param {string} name
 * @param {unknown[]} values
 */
function pick(name, values) {
  const at = values.slice(0, MAX_CHOICES).findIndex((value) => JSON.stringify(value) === picked.get(name));
  return Math.max(at, 0);
}

/**
 * @param {Action} action
 * @param {unknown} state A countdown, or false, if it can't be used now. It is sent anyway, as the game can say why.
 * @param {Map<string, unknown[]>} choices
 * @param {Call} call
 */
function form({ name, summary, parameters }, state, choices, call) {
  const fields = parameters.map((parameter, at) => !choices.has(parameter.name) && field(parameter, `field${at}`));

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    const element = /** @type {HTMLFormElement} */ (event.target);
    const typed = new FormData(element);
    const args = parameters.map((parameter, at) => {
      const values = choices.get(parameter.name);
      return [parameter.name, values ? values[pick(parameter.name, values)] : read(parameter, typed.get(`field${at}`))];
    });
    if (await call(name, Object.fromEntries(args))) {
      element.querySelector("button")?.animate({ boxShadow: ["0 0 0 3px var(--good)", "none"] }, 400);
    }
  }

  const isWaiting = state instanceof Countdown;
  const button = h(
    "button",
    { title: summary, "aria-label": label(name), "aria-disabled": isWaiting || state === false },
    h("b", {}, label(name)),
    h("small", {}, summary),
    isWaiting && countdownBar(state, { "aria-hidden": true }),
  );
  const className = fields.some(Boolean) ? "action with-fields" : "action";
  return h("form", { key: name, className, onsubmit, "aria-label": label(name) }, ...fields, button);
}

/**
 * An optional boolean needs a third choice, which leaves it to its default.
 * @param {Parameter} parameter
 */
function optionsOf({ choices, type, required }) {
  return choices ?? (type === "boolean" && !required ? [true, false] : undefined);
}

/**
 * @param {Parameter} parameter
 * @param {string} name Not the parameter's own, which could hide a property of the form.
 */
function field(parameter, name) {
  const { type, required, minimum, maximum } = parameter;
  const options = optionsOf(parameter)?.map((choice, at) => h("option", { value: at }, asText(choice)));
  const placeholder = required ? "" : "optional";
  let input;
  if (options) {
    input = h("select", { name }, !required && h("option", { value: "" }, "default"), ...options);
  } else if (type === "boolean") {
    input = h("input", { name, type: "checkbox" });
  } else if (type === "integer" || type === "number") {
    const step = type === "integer" ? 1 : "any";
    input = h("input", { name, type: "number", required, placeholder, step, min: minimum, max: maximum });
  } else {
    const props = { name, autocomplete: "off", autocapitalize: "off", placeholder };
    input = h("input", type === "json" ? { ...props, required, placeholder: `${placeholder} JSON`.trim() } : props);
  }
  return h("label", {}, h("span", {}, label(parameter.name)), input);
}

/**
 * @param {Parameter} parameter
 * @param {FormDataEntryValue | null} typed
 * @returns {unknown} Undefined leaves the argument out.
 */
function read(parameter, typed) {
  const [options, text] = [optionsOf(parameter), String(typed ?? "")];
  if (!text && !parameter.required) return undefined;
  if (options) return options[Number(text)];
  if (parameter.type === "boolean") return typed !== null;
  if (parameter.type === "string") return text;
  if (parameter.type !== "json") return Number(text);
  try {
    return JSON.parse(text);
  } catch {
    return text; // so that a word needs no quotes
  }
}
