// What the player sees of the room that it is in: the views, the actions and the events, or the lobby's ways out.

import { controls } from "./actions.js";
import { moveCountdowns } from "./bars.js";
import { byId, h, patch } from "./dom.js";
import { MAX_ROOMS, lobby } from "./lobby.js";
import { show } from "./log.js";
import { asText, panels } from "./views.js";
import { clipped, label } from "./words.js";

const MAX_EVENTS = 20;
const REFRESH_SECONDS = 2;

/** @typedef {import("./jobserver.js").Client} Client */
/** @typedef {import("./jobserver.js").CallError} CallError */

/** One stay in one room. */
export class Board {
  /** @type {import("./jobserver.js").Description | undefined} */
  description;
  needsLogin = false;

  #client;
  #redraw;
  #isLobby;
  #hasEnded = false;
  #hasAsked = false;
  /** @type {import("./jobserver.js").ListedRoom[]} */
  #listed = [];
  /** @type {import("./dom.js").Tree[]} The newest first. They are not in the log, where a flood would bury the chat. */
  #events = [];
  #eventCount = 0;

  /**
   * @param {Client} client
   * @param {() => void} redraw
   */
  constructor(client, redraw) {
    this.#client = client;
    this.#redraw = redraw;
    this.#isLobby = client.room === "lobby";
    this.#refresh();
  }

  end() {
    this.#hasEnded = true;
  }

  /** @param {{ name: string, data: unknown }} event */
  noteEvent({ name, data }) {
    const text = data === null ? "" : clipped(asText(data), 200);
    this.#events.unshift(h("li", { key: ++this.#eventCount }, h("b", {}, clipped(name, 100)), " ", text));
    this.#events.splice(MAX_EVENTS);
  }

  trees() {
    if (!this.#hasAsked) return { board: [], actions: [] }; // until then, it can't tell which views are for the buttons
    const { me, view } = this.#client;
    const actions = me?.spectator ? [] : (this.description?.actions ?? []);
    const { trees, otherViews } = controls(actions, view, (name, args) => this.#call(name, args));
    const board = panels(otherViews, me?.name ?? "");
    if (this.#isLobby && this.description) {
      const match = (/** @type {string} */ kind) => this.#client.match(kind).catch(showError);
      const join = (/** @type {string} */ room, watch = false) => this.#client.join(room, { watch }).catch(showError);
      board.push(...lobby(this.description, this.#listed, { match, join }));
    }
    if (this.#events.length) {
      const props = { className: "panel wide events", "aria-label": "Events" };
      board.push(h("section", props, h("h2", {}, "Events"), h("ol", { tabIndex: 0 }, ...this.#events)));
    }
    return { board, actions: trees };
  }

  /** @type {import("./actions.js").Call} */
  async #call(name, args) {
    try {
      const result = await this.#client.call(name, args);
      if (result !== null) show("result", `${label(name)}: ${asText(result)}`);
      return true;
    } catch (error) {
      showError(/** @type {CallError} */ (error));
      return false;
    }
  }

  /** Asks what can be done here. A room's answer doesn't change, but the lobby's has the open rooms. */
  async #refresh() {
    if (this.#hasEnded) return;
    try {
      if (!this.description || !document.hidden) {
        this.description = await this.#client.describe();
        if (this.#isLobby) this.#listed = await this.#client.rooms(undefined, { limit: MAX_ROOMS + 1 });
      }
    } catch (error) {
      this.needsLogin = /** @type {CallError} */ (error).code === "login_required";
    }
    this.#hasAsked = true;
    this.#redraw();
    const isDone = this.needsLogin || (this.description && !this.#isLobby);
    if (!isDone) setTimeout(() => this.#refresh(), REFRESH_SECONDS * 1000);
  }
}

/** @param {Board | undefined} board */
export function drawBoard(board) {
  const trees = board?.trees() ?? { board: [], actions: [] };
  patch(byId("board"), trees.board);
  patch(byId("actions"), trees.actions);
  byId("game").hidden = !trees.board.length && !trees.actions.length;
  moveCountdowns();
}

/** @param {CallError} error */
export function showError({ code, message }) {
  show("server", `! ${code}: ${message}`);
}
