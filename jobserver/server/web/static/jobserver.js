// A jobserver client for browsers. It logs in, notices a dead link, and resumes by itself.
//
// Once it has a token, both sides count the messages that they receive. This side keeps what it has sent until a
// /ping behind that is answered, so after a drop each side can send again exactly what the other has missed.

/** @typedef {"connected" | "reconnecting" | "resumed" | "reset" | "closed"} Status */
/** @typedef {{ id: number, payload: Uint8Array }} Packet */
/** @typedef {{ unsent: (string | Packet)[], unconfirmed: (string | Packet)[] }} Undelivered */
/** @typedef {string | (() => string | Promise<string>)} Credential */
/** @typedef {string | Uint8Array<ArrayBuffer>} Message A line, or a packet as it is on the wire. */
/** @typedef {"offline"|"returning"|"opening"|"resuming"|"logging in"|"asking"|"online"|"closed"} Phase */

/**
 * @typedef {object} Session What a resume needs, and so what is stored for a reload.
 * @property {string} token Empty once it is of no use.
 * @property {string} user The name that the credential logged in as. Empty if there was no credential.
 * @property {number} attempts How many resumes it has tried.
 * @property {number} received
 * @property {number} confirmed How many messages the server is known to have had.
 * @property {Message[]} unconfirmed What was sent after those.
 * @property {Message[]} unsent What waits for a connection.
 */

// In seconds
const PING_INTERVAL = 10;
const PING_AFTER_SENDING = 4;
const PING_TIMEOUT = 6;
const OPENING_TIMEOUT = 5;
const HANDSHAKE_TIMEOUT = 25; // the server may take 10 for a login, and 10 more to miss a dead node
const HANDOVER_TIMEOUT = 2;
const STEADY_AFTER = 10;
const LONGEST_TICK = 3; // a longer one counts as this, so that a tab that has slept doesn't take the link for dead

const QUICK_RETRIES = 15; // these outlast the time for which a seat is kept; later ones are slower and more patient
const FAILURES_KEPT = 2; // until a connection is steady, so that one which keeps breaking is not retried at full speed
const MAX_QUEUED = 10_000;
const MAX_PAYLOAD = 65_531;

const COMMAND = /^[\s\p{Cf}\u1160]*[/⁄∕・、]\s*(\S+)/u; // pasted text may begin with invisible characters
const ON_KOREAN_KEYS = { login: "ㅣㅐ햐ㅜ", resume: "ㄱㄷ녀ㅡㄷ", quit: "벼ㅑㅅ" };
const OWN_PING = /^\/ping jobserver\.js:\d+$/;
const PONG = /^\* pong jobserver\.js:(\d+)$/;
const LAST_REASONS = ["kicked", "quit", "replaced", "login_failed", "login_required"];
const LAST_WORDS = /^(! (replaced|kicked):|\* Bye\.$)/; // in case the close frame is lost

/**
 * Whether a line is a `/login`, however an input method has spelled it. Such a line should not be shown or stored.
 * @param {string} line
 */
export function isLogin(line) {
  return commandOf(line) === "login";
}

/**
 * Its events are `line` (a string), `packet` (a {@link Packet}), `status` (a {@link Status}) and `undelivered` (an
 * {@link Undelivered}), each in `detail`.
 */
export class Client extends EventTarget {
  #url;
  #credential;
  #stopTicking;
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
  #hasLeft = false; // the page is unloading, or in the browser's cache

  // The session. One that was stored may be another user's or another tab's, until the server has resumed it.
  /** @type {Session | undefined} */
  #session;
  #ownsSession = false;
  #mayBeInUse = false; // by the tab that this one is a copy of
  /** @type {Message[]} What this page has sent while it doesn't know which session it has. */
  #pending = [];
  #accepted = ""; // the credential that the server has accepted for the session

  // The connection
  #shown = ""; // its credential
  #user = "";
  /** @type {Message[]} What came before its token. */
  #early = [];
  #lastLine = "";
  #age = 0; // of its phase
  #pingDue = 0;
  /** @type {number | undefined} For how long nothing has come since a ping that is still unanswered. */
  #pingWait;

  /**
   * @param {string | URL} url
   * @param {{ credential?: Credential }} [options] A function is called for each connection.
   */
  constructor(url, { credential } = {}) {
    super();
    this.#url = String(url);
    this.#credential = credential;
    this.#restore();
    this.#connect();
    this.#stopTicking = everySecond((seconds) => this.#tick(Math.min(seconds, LONGEST_TICK)));
    const { signal } = this.#listening;
    globalThis.addEventListener?.("online", () => this.#hurry(), { signal });
    globalThis.addEventListener?.("offline", () => this.#hurry(), { signal });
    globalThis.addEventListener?.("pagehide", () => this.#leave(), { signal });
    globalThis.addEventListener?.("pageshow", () => this.#comeBack(), { signal });
    globalThis.document?.addEventListener("visibilitychange", () => this.#noteVisibility(), { signal });
  }

  /**
   * Send a line. While the client is reconnecting it is queued, and once it is closed it is dropped.
   * @param {string} text
   */
  send(text) {
    if (typeof text !== "string") throw new TypeError(`text must be a string, not ${typeof text}`);
    if (commandOf(text) === "resume") throw new RangeError("this client sends /resume by itself");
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
    this.#stopTicking();
    this.#listening.abort();
    const { unsent = [], unconfirmed = [] } = (this.#ownsSession && this.#session) || {};
    this.#session = undefined;
    this.#setStatus("closed");
    this.#reportUndelivered({ unsent: [...unsent, ...this.#pending], unconfirmed });
  }

  // Connecting

  #connect() {
    const socket = (this.#socket = new WebSocket(this.#url));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.#begin();
    socket.onmessage = ({ data }) => this.#receive(typeof data === "string" ? data : new Uint8Array(data));
    socket.onclose = ({ reason }) => this.#lose(reason);
    this.#early = [];
    this.#lastLine = this.#user = "";
    this.#enter("opening");
  }

  async #begin() {
    const socket = this.#socket;
    this.#enter("logging in");
    try {
      const credential = await (typeof this.#credential === "function" ? this.#credential() : this.#credential);
      if (socket !== this.#socket || this.#hasLeft) return;
      this.#shown = credential || "";
    } catch (error) {
      console.error("jobserver: the credential could not be had; trying again", error);
      if (socket === this.#socket) this.#lose();
      return;
    }
    const hasLoggedOut = this.#session?.user && !this.#shown;
    if (this.#session?.token && !hasLoggedOut) this.#resume(this.#session);
    else this.#logIn();
  }

  /** @param {Session} session */
  #resume(session) {
    this.#enter("resuming");
    const attempt = this.#mayBeInUse ? 0 : ++session.attempts;
    // The same credential is the same user, and it may have expired since it was accepted.
    const user = this.#shown && this.#shown !== this.#accepted ? ` as ${this.#shown}` : "";
    this.#socket?.send(`/resume ${session.token} ${session.received} ${attempt}${user}`);
  }

  #logIn() {
    if (!this.#shown) return this.#askForToken();
    this.#enter("logging in");
    this.#socket?.send(`/login ${this.#shown}`);
  }

  #askForToken() {
    this.#enter("asking");
    this.#socket?.send("/resume");
  }

  /** @param {string} line One that came before the connection had a session. */
  #shakeHands(line) {
    const resuming = this.#phase === "resuming" && this.#session;
    const resumed = /^\* Resumed (\d+)$/.exec(line);
    const user = this.#phase === "logging in" && /^\* Logged in as (.+)\.$/.exec(line);
    const token = this.#phase === "asking" && /^\* Resume (\S+)$/.exec(line);
    if (resuming && resumed) {
      if (this.#shown) resuming.user ||= "?"; // it had logged in by a line of the page's own
      this.#confirm(resuming, Number(resumed[1]));
      this.#goOnline(resuming, "resumed", []);
    } else if (token) {
      this.#startSession(token[1]);
    } else if (resuming && /^! (resume_failed|session_in_use|line_too_long):/.test(line)) {
      resuming.token = "";
      // The other tab goes on with it, so nothing is lost.
      if (this.#mayBeInUse && line.startsWith("! session_in_use:")) this.#session = undefined;
      this.#logIn();
    } else if (/^! (unavailable|server_full|refused):/.test(line)) {
      this.#emit("line", line);
      this.#lose();
    } else if (this.#phase !== "asking" && /^! (login_failed|unknown_command|line_too_long):/.test(line)) {
      this.#emit("line", line);
      this.close();
    } else {
      this.#early.push(line);
      if (user) {
        this.#user = user[1];
        this.#askForToken();
      }
    }
  }

  /** @param {string} token */
  #startSession(token) {
    // What another user has left in this tab is not this page's to know of.
    const old = this.#ownsSession || this.#session?.user === this.#user ? this.#session : undefined;
    old?.unsent.push(...this.#pending.splice(0));
    const session = { token, user: this.#user, attempts: 0, received: 0, confirmed: 0, unconfirmed: [], unsent: [] };
    this.#goOnline(session, old ? "reset" : "connected", this.#early);
    if (old) this.#reportUndelivered(old);
  }

  /**
   * @param {Session} session
   * @param {Status} status
   * @param {Message[]} early
   */
  #goOnline(session, status, early) {
    this.#session = session;
    this.#ownsSession = true;
    this.#mayBeInUse = false;
    this.#accepted = this.#shown;
    this.#failures = Math.min(this.#failures, FAILURES_KEPT);
    this.#enter("online");
    const waiting = [...session.unconfirmed.splice(0), ...session.unsent.splice(0), ...this.#pending.splice(0)];
    for (const message of waiting) this.#write(session, message);
    this.#setStatus(status);
    for (const message of early) this.#deliver(message);
  }

  /** @param {string} [reason] The server's, if it closed the connection. */
  #lose(reason) {
    if (this.#phase === "closed" || this.#hasLeft) return;
    if (LAST_REASONS.includes(reason ?? "") || LAST_WORDS.test(this.#lastLine)) {
      if (this.#phase !== "online" && this.#lastLine) this.#emit("line", this.#lastLine);
      if (this.#session && (reason === "quit" || this.#lastLine === "* Bye.")) confirmThroughQuit(this.#session);
      return this.close();
    }
    const longest = this.#failures < QUICK_RETRIES ? Math.min(200 * 2 ** this.#failures, 3000) : 15_000;
    const wait = this.#age >= OPENING_TIMEOUT ? 200 : longest;
    this.#hangUp();
    this.#enter("offline");
    this.#failures += 1;
    this.#retry = setTimeout(() => this.#connect(), wait * (0.5 + Math.random() / 2));
    if (this.#status !== "reconnecting") this.#setStatus("reconnecting");
  }

  #hangUp() {
    this.#stopListening();
    this.#socket?.close();
    this.#socket = undefined;
  }

  #stopListening() {
    clearTimeout(this.#retry);
    if (this.#socket) this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
  }

  /** @param {Phase} phase */
  #enter(phase) {
    this.#phase = phase;
    this.#age = 0;
    this.#pingDue = now() + PING_INTERVAL;
    this.#pingWait = undefined;
  }

  // Messages

  /** @param {Message} message */
  #send(message) {
    const session = this.#ownsSession && this.#phase !== "returning" ? this.#session : undefined;
    if (session && this.#phase === "online") {
      this.#write(session, message);
      this.#pingIfDue();
    } else if (this.#phase !== "closed") {
      const queue = session?.unsent ?? this.#pending;
      const overflow = queue.length >= MAX_QUEUED ? queue.splice(0) : undefined;
      queue.push(message);
      if (overflow) this.#giveUp(overflow, session);
    }
    if (this.#hasLeft && this.#phase !== "closed") this.#store();
  }

  /**
   * With a gap in its messages, a session can't go on where it was. So the next connection is a reset.
   * @param {Message[]} unsent
   * @param {Session | undefined} session
   */
  #giveUp(unsent, session) {
    if (this.#session) this.#session.token = "";
    if (this.#phase === "resuming") this.#lose();
    this.#reportUndelivered({ unsent, unconfirmed: session?.unconfirmed.splice(0) ?? [] });
  }

  /**
   * @param {Session} session
   * @param {Message} message
   */
  #write(session, message) {
    session.unconfirmed.push(message);
    this.#pingDue = Math.min(this.#pingDue, now() + PING_AFTER_SENDING);
    this.#socket?.send(message);
  }

  /** @param {Message} message */
  #receive(message) {
    this.#lastLine = typeof message === "string" ? message : "";
    if (this.#phase !== "online" || !this.#session) {
      if (typeof message === "string") this.#shakeHands(message);
      else this.#early.push(message);
      return;
    }
    this.#session.received += 1;
    this.#pingWait &&= 0;
    const pong = PONG.exec(this.#lastLine);
    if (pong) this.#confirm(this.#session, Number(pong[1]));
    else this.#deliver(message);
    this.#pingIfDue();
  }

  /**
   * @param {Session} session
   * @param {number} count How many messages the server has had.
   */
  #confirm(session, count) {
    session.unconfirmed.splice(0, count - session.confirmed);
    session.confirmed = Math.max(count, session.confirmed);
    this.#pingDue = now() + (session.unconfirmed.length ? PING_AFTER_SENDING : PING_INTERVAL);
    this.#pingWait = undefined;
  }

  /** @param {Message} message */
  #deliver(message) {
    if (this.#phase !== "closed") this.#emit(typeof message === "string" ? "line" : "packet", decoded(message));
  }

  /** @param {{ unsent: Message[], unconfirmed: Message[] }} lost */
  #reportUndelivered(lost) {
    const [unsent, unconfirmed] = [lost.unsent, lost.unconfirmed].map((messages) =>
      messages.filter((message) => typeof message !== "string" || !OWN_PING.test(message)).map(decoded),
    );
    if (unsent.length || unconfirmed.length) this.#emit("undelivered", { unsent, unconfirmed });
  }

  /** @param {Status} status */
  #setStatus(status) {
    this.#status = status;
    this.#store();
    this.#emit("status", status);
  }

  /**
   * @param {"line" | "packet" | "status" | "undelivered"} type
   * @param {string | Packet | Undelivered} detail
   */
  #emit(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  // A browser shows neither pings nor a link that has died, so the client has to ask.

  /** @param {number} seconds */
  #tick(seconds) {
    if (this.#hasLeft) return;
    this.#age += seconds;
    if (this.#phase === "online") {
      if (this.#age >= STEADY_AFTER) this.#failures = 0;
      if (this.#pingWait !== undefined && (this.#pingWait += seconds) > PING_TIMEOUT) this.#lose();
      this.#pingIfDue();
    } else if (this.#phase !== "offline") {
      const isQuick = this.#phase === "opening" && this.#failures < QUICK_RETRIES;
      if (this.#age >= (isQuick ? OPENING_TIMEOUT : HANDSHAKE_TIMEOUT)) this.#lose();
    }
  }

  /** It goes by the clock, and each message calls it too, as a browser may slow the ticks. */
  #pingIfDue() {
    const session = this.#session;
    if (!session || this.#phase !== "online" || this.#pingWait !== undefined || now() < this.#pingDue) return;
    this.#pingWait = 0;
    this.#write(session, `/ping jobserver.js:${session.confirmed + session.unconfirmed.length + 1}`);
  }

  /** The network has changed, or the player is looking again. */
  #hurry() {
    if (this.#hasLeft) return;
    if (this.#phase === "offline") {
      this.#hangUp();
      this.#connect();
    } else {
      this.#pingDue = 0;
      this.#pingIfDue();
    }
  }

  // From page to page. A page that leaves stores its session, and the tab's next page takes it.

  /** The socket stays open, as the page may still send its last lines, or call `close`. */
  #leave() {
    this.#hasLeft = true;
    this.#stopListening();
    this.#store();
  }

  /** From the browser's cache. */
  #comeBack() {
    if (!this.#hasLeft) return;
    this.#hasLeft = false;
    this.#failures = 0;
    this.#hangUp();
    this.#enter("returning");
    this.#takeSessionBack(now() + HANDOVER_TIMEOUT);
    if (this.#status !== "reconnecting") this.#setStatus("reconnecting");
  }

  /**
   * Other pages may have used the session meanwhile, and then theirs are the true counts. Chromium shows this page
   * before the last one has had its `pagehide`, so they may not be stored yet.
   * @param {number} deadline
   */
  #takeSessionBack(deadline) {
    const [own, stored] = [this.#session, getStored(this.#url)];
    if (own && (!stored || stored.mayBeInUse) && now() < deadline) {
      this.#retry = setTimeout(() => this.#takeSessionBack(deadline), 50);
      return;
    }
    if (stored?.session.token && stored.session.token === own?.token) this.#session = stored.session;
    else own?.unconfirmed.push(...own.unsent.splice(0)); // another page may have sent them
    if (this.#ownsSession) this.#session?.unsent.push(...this.#pending.splice(0));
    this.#connect();
    this.#store();
  }

  #noteVisibility() {
    if (this.#hasLeft) return;
    this.#store();
    if (!document.hidden) this.#hurry();
  }

  /**
   * A hidden page may be discarded with no `pagehide`, so it stores its session too. A copy of its tab gets that as
   * well, and only the server can tell the two apart: by whether this page is still connected.
   */
  #store() {
    if (this.#phase === "returning") return; // what is there is newer than what this page has
    const wanted = this.#hasLeft || (globalThis.document?.hidden && this.#phase === "online");
    putStored(this.#url, wanted ? this.#session : undefined, this.#mayBeInUse || !this.#hasLeft);
  }

  #restore() {
    const stored = getStored(this.#url);
    if (!stored) return;
    this.#store(); // which removes it, so that a copy of a tab that is in sight gets none
    this.#session = stored.session;
    this.#mayBeInUse = stored.mayBeInUse;
    this.#ownsSession = !stored.mayBeInUse && !stored.session.user && !this.#credential;
  }
}

/** In seconds. */
function now() {
  return performance.now() / 1000;
}

/**
 * Chromium lets a hidden tab's interval, or a timeout that another timeout has set, fire only once a minute. So each
 * timeout here is set from a message.
 * @param {(seconds: number) => void} tick It is given the time since the last.
 * @returns {() => void} What stops it.
 */
function everySecond(tick) {
  const { port1, port2 } = new MessageChannel();
  const wait = () => setTimeout(() => port2.postMessage(null), 1000);
  let [timeout, last] = [wait(), now()];
  port1.onmessage = () => {
    const seconds = now() - last;
    [timeout, last] = [wait(), now()];
    tick(seconds);
  };
  return () => {
    clearTimeout(timeout);
    port1.onmessage = null;
    port1.close();
  };
}

/**
 * A command's name, without its slash. It takes the same spellings as the server's `_input_methods.py`.
 * @param {Message} message
 */
function commandOf(message) {
  if (typeof message !== "string") return undefined;
  const word = COMMAND.exec(message.normalize("NFKC"))?.[1].toLowerCase();
  return Object.entries(ON_KOREAN_KEYS).find(([, typed]) => typed.normalize("NFKC") === word)?.[0] ?? word;
}

/**
 * @param {Message} message
 * @returns {string | Packet}
 */
function decoded(message) {
  return typeof message === "string" ? message : { id: message[0] | (message[1] << 8), payload: message.slice(2) };
}

/** @param {Session} session The server has answered its `/quit`, and so has had all before that. */
function confirmThroughQuit(session) {
  session.unconfirmed.splice(0, session.unconfirmed.findIndex((message) => commandOf(message) === "quit") + 1);
}

/**
 * @param {string} url
 * @param {Session | undefined} session
 * @param {boolean} mayBeInUse
 */
function putStored(url, session, mayBeInUse) {
  /** @param {Message} message A login stays as a bare command, as the counts include it. */
  const storable = (message) => (typeof message !== "string" ? [...message] : isLogin(message) ? "/login" : message);
  try {
    sessionStorage.removeItem(`jobserver ${url}`);
    if (!session) return;
    const [unconfirmed, unsent] = [session.unconfirmed.map(storable), session.unsent.map(storable)];
    sessionStorage.setItem(`jobserver ${url}`, JSON.stringify({ ...session, unconfirmed, unsent, mayBeInUse }));
  } catch {
    // There is no storage, or it is full: a reload then starts anew.
  }
}

/**
 * @param {string} url
 * @returns {{ session: Session, mayBeInUse: boolean } | undefined}
 */
function getStored(url) {
  /** @param {string | number[]} stored */
  const message = (stored) => (typeof stored === "string" ? stored : new Uint8Array(stored));
  try {
    const { mayBeInUse, unconfirmed, unsent, ...rest } = JSON.parse(sessionStorage.getItem(`jobserver ${url}`) ?? "");
    return { session: { ...rest, unconfirmed: unconfirmed.map(message), unsent: unsent.map(message) }, mayBeInUse };
  } catch {
    return undefined; // nothing was stored
  }
}
