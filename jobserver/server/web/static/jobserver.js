// A jobserver client for browsers. It logs in, notices a dead link, and resumes by itself.
//
// Once it has a token, both sides count the messages that they receive. This side keeps what it has sent until a
// /ping behind that is answered, so after a drop each side can send again exactly what the other has missed.

/** @typedef {"connected" | "reconnecting" | "resumed" | "reset" | "closed"} Status */
/** @typedef {{ id: number, payload: Uint8Array }} Packet */
/** @typedef {string | (() => string | Promise<string>)} Credential */
/** @typedef {string | Uint8Array<ArrayBuffer>} Message A line, or a packet as it is on the wire. */
/** @typedef {"offline" | "opening" | "resuming" | "logging in" | "asking" | "online" | "closed"} Phase */

// In seconds, counted in ticks so that a tab that has slept doesn't take the link for dead.
const PING_WHEN_SILENT = 10;
const PING_AFTER_SENDING = 4;
const PING_PATIENCE = 5;
const OPENING_PATIENCE = 5;
const HANDSHAKE_PATIENCE = 25; // the server may take 10 for a login, and 10 more to miss a dead node
const STEADY_AFTER = 10;
const NO_STRAGGLERS_AFTER = 60;

const QUICK_RETRIES = 15; // these outlast the time for which a seat is kept; later ones are slower and more patient
const MAX_UNCONFIRMED = 10_000;
const MAX_PAYLOAD = 65_531;

const PONG = /^\* pong jobserver\.js:(\d+)$/;
const LAST_REASONS = ["kicked", "quit", "login_failed", "login_required"];
const LAST_WORDS = /^(! (replaced|kicked):|\* Bye\.$)/; // in case the close frame is lost

/**
 * Its events are `line` (a string), `packet` (a {@link Packet}) and `status` (a {@link Status}), each in `detail`.
 */
export class Client extends EventTarget {
  #url;
  #credential;
  #ticker;
  #listening = new AbortController();

  /** @type {Phase} */
  #phase = "offline";
  /** @type {Status | undefined} */
  #status;
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #retry;
  #failures = 0;
  #abandonedResumes = 0;

  // The session
  #token = "";
  #hadSession = false;
  #received = 0;
  #confirmed = 0;
  /** @type {Message[]} What it has sent or queued after the first `#confirmed` messages. */
  #unconfirmed = [];

  // The connection
  /** @type {Message[]} What came before its token. */
  #early = [];
  #lastLine = "";
  #age = 0;
  #silence = 0;
  #sinceConfirmed = 0;
  /** @type {number | undefined} For how long nothing has come since a ping that is still unanswered. */
  #pingWait;

  /**
   * @param {string | URL} url
   * @param {{ credential?: Credential }} [options] A function is called for each login.
   */
  constructor(url, { credential } = {}) {
    super();
    this.#url = String(url);
    this.#credential = credential;
    this.#restore();
    this.#connect();
    this.#ticker = setInterval(() => this.#tick(), 1000);
    const { signal } = this.#listening;
    globalThis.addEventListener?.("online", () => this.#hurry(), { signal });
    globalThis.addEventListener?.("offline", () => this.#hurry(), { signal });
    globalThis.addEventListener?.("pagehide", () => this.#keep(true), { signal });
    globalThis.document?.addEventListener("visibilitychange", () => this.#noteVisibility(), { signal });
  }

  /**
   * Send a line. While the client is reconnecting it is queued, and once it is closed it is dropped.
   * @param {string} text
   */
  send(text) {
    if (typeof text !== "string") throw new TypeError(`text must be a string, not ${typeof text}`);
    if (/^\s*\/resume(\s|$)/i.test(text)) throw new RangeError("this client sends /resume by itself");
    this.#send(text);
  }

  /**
   * Like `send`, for one of the game's own packets. The bytes are copied.
   * @param {number} id
   * @param {ArrayBuffer | ArrayBufferView} payload
   */
  sendPacket(id, payload) {
    if (!Number.isInteger(id) || id < 3 || id > 0xfeff) throw new RangeError(`id must be from 3 to 0xfeff, not ${id}`);
    const view = payload instanceof ArrayBuffer ? new Uint8Array(payload) : payload;
    if (!ArrayBuffer.isView(view)) throw new TypeError("payload must be an ArrayBuffer or a typed array");
    if (view.byteLength > MAX_PAYLOAD) throw new RangeError(`a packet holds at most ${MAX_PAYLOAD} bytes`);
    const message = new Uint8Array(2 + view.byteLength);
    message.set([id & 0xff, id >> 8]);
    message.set(new Uint8Array(view.buffer, view.byteOffset, view.byteLength), 2);
    this.#send(message);
  }

  /** Quit, and give up the seat. */
  close() {
    if (this.#phase === "closed") return;
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send("/quit");
    this.#hangUp();
    this.#enter("closed");
    clearInterval(this.#ticker);
    this.#listening.abort();
    this.#keep(false);
    this.#setStatus("closed");
  }

  // Connecting

  #connect() {
    const socket = (this.#socket = new WebSocket(this.#url));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => (this.#token ? this.#resume() : this.#logIn());
    socket.onmessage = ({ data }) => this.#receive(typeof data === "string" ? data : new Uint8Array(data));
    socket.onclose = ({ reason }) => this.#lose(reason);
    this.#early = [];
    this.#lastLine = "";
    this.#enter("opening");
  }

  #resume() {
    this.#enter("resuming");
    this.#socket?.send(`/resume ${this.#token} ${this.#received}`);
  }

  async #logIn() {
    const socket = this.#socket;
    this.#enter("logging in");
    try {
      const credential = await (typeof this.#credential === "function" ? this.#credential() : this.#credential);
      if (socket !== this.#socket) return;
      if (credential) socket?.send(`/login ${credential}`);
      else this.#askForToken();
    } catch (error) {
      console.error("jobserver: the credential could not be had; trying again", error);
      if (socket === this.#socket) this.#lose();
    }
  }

  #askForToken() {
    this.#enter("asking");
    this.#socket?.send("/resume");
  }

  /** @param {string} line One that came before the connection had a session. */
  #shakeHands(line) {
    const resumed = this.#phase === "resuming" && /^\* Resumed (\d+)$/.exec(line);
    const token = this.#phase === "asking" && /^\* Resume (\S+)$/.exec(line);
    if (resumed) {
      this.#confirm(Number(resumed[1]));
      this.#goOnline("resumed", []);
    } else if (token) {
      const status = this.#hadSession ? "reset" : "connected";
      if (this.#hadSession) this.#unconfirmed = [];
      this.#token = token[1];
      this.#received = this.#confirmed = this.#abandonedResumes = 0;
      this.#hadSession = true;
      this.#goOnline(status, this.#early);
    } else if (this.#phase === "resuming" && line.startsWith("! resume_failed:")) {
      this.#token = "";
      void this.#logIn();
    } else if (/^! (unavailable|server_full|refused):/.test(line)) {
      this.#emit("line", line);
      this.#lose();
    } else if (this.#phase === "logging in" && /^! (login_failed|unknown_command|line_too_long):/.test(line)) {
      this.#emit("line", line);
      this.close();
    } else {
      this.#early.push(line);
      if (this.#phase === "logging in" && line.startsWith("* Logged in as ")) this.#askForToken();
    }
  }

  /**
   * @param {Status} status
   * @param {Message[]} early
   */
  #goOnline(status, early) {
    this.#enter("online");
    for (const message of this.#unconfirmed) this.#socket?.send(message);
    this.#setStatus(status);
    for (const message of early) this.#deliver(message);
  }

  /** @param {string} [reason] The server's, if it closed the connection. */
  #lose(reason) {
    if (this.#phase === "closed") return;
    // A resume that was given up may still arrive, and displace the one that succeeded.
    const takenByAnother = reason === "replaced" && this.#abandonedResumes-- <= 0;
    if (takenByAnother || LAST_REASONS.includes(reason ?? "") || LAST_WORDS.test(this.#lastLine)) {
      if (this.#phase !== "online" && this.#lastLine) this.#emit("line", this.#lastLine);
      return this.close();
    }
    if (this.#phase === "resuming") this.#abandonedResumes += 1;
    const longest = this.#failures < QUICK_RETRIES ? Math.min(200 * 2 ** this.#failures, 3000) : 15_000;
    const wait = this.#age >= OPENING_PATIENCE ? 200 : longest;
    this.#hangUp();
    this.#enter("offline");
    this.#failures += 1;
    this.#retry = setTimeout(() => this.#connect(), wait * (0.5 + Math.random() / 2));
    if (this.#status !== "reconnecting") this.#setStatus("reconnecting");
  }

  #hangUp() {
    clearTimeout(this.#retry);
    const socket = this.#socket;
    this.#socket = undefined;
    if (socket) {
      socket.onopen = socket.onmessage = socket.onclose = null;
      socket.close();
    }
  }

  /** @param {Phase} phase */
  #enter(phase) {
    this.#phase = phase;
    this.#age = this.#silence = this.#sinceConfirmed = 0;
    this.#pingWait = undefined;
  }

  // Messages

  /** @param {Message} message */
  #send(message) {
    if (this.#phase === "closed") return;
    if (this.#phase !== "online" && this.#unconfirmed.length >= MAX_UNCONFIRMED) {
      // It can no longer go on where it was, so the next connection is a reset.
      this.#unconfirmed = [];
      this.#token = "";
      if (this.#phase === "resuming") this.#lose();
    }
    this.#unconfirmed.push(message);
    if (this.#phase === "online") this.#socket?.send(message);
  }

  /** @param {Message} message */
  #receive(message) {
    this.#lastLine = typeof message === "string" ? message : "";
    if (this.#phase !== "online") {
      if (typeof message === "string") this.#shakeHands(message);
      else this.#early.push(message);
      return;
    }
    this.#received += 1;
    this.#silence = 0;
    this.#pingWait &&= 0;
    const pong = PONG.exec(this.#lastLine);
    if (pong) this.#confirm(Number(pong[1]));
    else this.#deliver(message);
  }

  /** @param {number} count How many messages the server has had. */
  #confirm(count) {
    this.#unconfirmed.splice(0, count - this.#confirmed);
    this.#confirmed = Math.max(count, this.#confirmed);
    this.#sinceConfirmed = 0;
    this.#pingWait = undefined;
  }

  /** @param {Message} message */
  #deliver(message) {
    if (this.#phase === "closed") return;
    if (typeof message === "string") this.#emit("line", message);
    else this.#emit("packet", { id: message[0] | (message[1] << 8), payload: message.slice(2) });
  }

  /** @param {Status} status */
  #setStatus(status) {
    this.#status = status;
    this.#emit("status", status);
  }

  /**
   * @param {"line" | "packet" | "status"} type
   * @param {string | Packet} detail
   */
  #emit(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  // A browser shows neither pings nor a link that has died, so the client has to ask.

  #tick() {
    this.#age += 1;
    if (this.#phase === "online") {
      this.#watch();
    } else if (this.#phase !== "offline") {
      const isQuick = this.#phase === "opening" && this.#failures < QUICK_RETRIES;
      if (this.#age >= (isQuick ? OPENING_PATIENCE : HANDSHAKE_PATIENCE)) this.#lose();
    }
  }

  #watch() {
    if (this.#age >= STEADY_AFTER) this.#failures = 0;
    if (this.#age >= NO_STRAGGLERS_AFTER) this.#abandonedResumes = 0;
    this.#silence += 1;
    if (this.#unconfirmed.length) this.#sinceConfirmed += 1;
    if (this.#pingWait !== undefined) {
      if (++this.#pingWait > PING_PATIENCE) this.#lose();
    } else if (this.#silence >= PING_WHEN_SILENT || this.#sinceConfirmed >= PING_AFTER_SENDING) {
      this.#ping();
    }
  }

  #ping() {
    this.#pingWait = 0;
    this.#send(`/ping jobserver.js:${this.#confirmed + this.#unconfirmed.length + 1}`);
  }

  /** The network has changed, or the player is looking again. */
  #hurry() {
    if (this.#phase === "offline") {
      this.#hangUp();
      this.#connect();
    } else if (this.#phase === "online" && this.#pingWait === undefined) {
      this.#ping();
    }
  }

  // Across a reload. The session is stored only while the tab is out of sight, so a copy of the tab gets none.

  #noteVisibility() {
    this.#keep(document.hidden);
    if (!document.hidden) this.#hurry();
  }

  /** @param {boolean} wanted */
  #keep(wanted) {
    const key = `jobserver ${this.#url}`;
    try {
      if (!wanted || !this.#token) return sessionStorage.removeItem(key);
      const unconfirmed = this.#unconfirmed.map((message) =>
        typeof message === "string" ? message.replace(/^\s*\/login\s.*/is, "/login") : [...message],
      );
      const counts = [this.#received, this.#confirmed, this.#abandonedResumes + Number(this.#phase === "resuming")];
      sessionStorage.setItem(key, JSON.stringify([this.#owner(), this.#token, counts, unconfirmed]));
    } catch {
      // There is no storage, or it is full: a reload then starts anew.
    }
  }

  /** A checksum of the credential, so that a page which is given another doesn't go on as the old user. */
  #owner() {
    const text = typeof this.#credential === "function" ? " " : (this.#credential ?? "");
    return [...String(text)].reduce((sum, letter) => Math.imul(sum ^ letter.charCodeAt(0), 16_777_619), 0);
  }

  #restore() {
    try {
      /** @type {[number, string, number[], (string | number[])[]]} */
      const [owner, token, counts, sent] = JSON.parse(sessionStorage.getItem(`jobserver ${this.#url}`) ?? "");
      if (owner !== this.#owner()) return this.#keep(false);
      this.#unconfirmed = sent.map((message) => (typeof message === "string" ? message : new Uint8Array(message)));
      [this.#received, this.#confirmed, this.#abandonedResumes] = counts;
      this.#token = token;
      this.#hadSession = true;
    } catch {
      // Nothing was stored.
    }
    this.#keep(false);
  }
}
