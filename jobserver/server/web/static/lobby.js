// Draws the ways into a game: each kind of room, and the rooms that are open.

import { h } from "./dom.js";
import { asText } from "./views.js";
import { clipped, label, roomName } from "./words.js";

export const MAX_ROOMS = 50;

/** @typedef {import("./jobserver.js").Description} Description */
/** @typedef {Description["kinds"][number]} Kind */
/** @typedef {Pick<import("./jobserver.js").ListedRoom, "name"> & Partial<import("./jobserver.js").ListedRoom>} Room */
/** @typedef {{ match(kind: string): void, join(target: string, watch?: boolean): void }} Moves */

/**
 * @param {Description} description
 * @param {Room[]} listed
 * @param {Moves} moves
 */
export function lobby(description, listed, moves) {
  const kinds = description.kinds.filter(({ name }) => name !== "lobby").sort((a, b) => +b.match - +a.match);
  const byName = new Map([...description.rooms.map((name) => ({ name })), ...listed].map((room) => [room.name, room]));
  const rooms = [...byName.keys()].sort().slice(0, MAX_ROOMS);
  const rows = rooms.map((name) => roomRow(/** @type {Room} */ (byName.get(name)), kinds, moves));
  return [
    ...kinds.map((kind) => kindPanel(kind, moves)),
    h(
      "section",
      { className: "panel wide rooms", "aria-label": "Open rooms" },
      h("h2", {}, "Open rooms"),
      rows.length ? h("ul", {}, ...rows) : h("p", { className: "none" }, "None yet."),
      byName.size > rows.length && h("p", { className: "none" }, "There are more."),
    ),
  ];
}

/**
 * @param {Kind} kind
 * @param {Moves} moves
 */
function kindPanel({ name, match, join }, moves) {
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const room = new FormData(/** @type {HTMLFormElement} */ (event.target)).get("room");
    moves.join(`${name}:${String(room).trim()}`);
  }

  const hint = match
    ? "Play whoever else is looking. Open a second window to be your own rival."
    : `Name a room${join ? ". If it is not open, that opens it" : " that is open"}.`;
  const field = { name: "room", required: true, autocomplete: "off", autocapitalize: "off", "aria-label": "Room name" };
  return h(
    "section",
    { key: `kind ${name}`, className: "panel kind", "aria-label": label(name) },
    h("h2", {}, label(name)),
    h("p", { className: "none" }, hint),
    match && h("button", { className: "primary", onclick: () => moves.match(name) }, "Quick match"),
    h(
      "form",
      { onsubmit },
      h("input", { ...field, placeholder: "Room name", defaultValue: join && !match ? `${name}1` : "" }),
      h("button", {}, "Join"),
    ),
  );
}

/**
 * @param {Room} room
 * @param {Kind[]} kinds
 * @param {Moves} moves
 */
function roomRow({ name, players, listing = {} }, kinds, moves) {
  const kind = kinds.find((each) => name.startsWith(`${each.name}:`));
  const title = `${label(kind?.name ?? "room")}: ${roomName(name)}`;
  const facts = Object.entries(listing).map(([key, value]) => `${key}: ${asText(value)}`);
  if (players !== undefined) facts.unshift(players === 1 ? "1 player" : `${players} players`);
  const button = (/** @type {string} */ text, watch = false) =>
    h("button", { onclick: () => moves.join(name, watch), "aria-label": `${text} ${title}` }, text);
  return h(
    "li",
    { key: name },
    h("p", {}, h("b", {}, title), h("small", {}, clipped(facts.join(" · "), 200))),
    button("Join"),
    kind?.watch && button("Watch", true),
  );
}
