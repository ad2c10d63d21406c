// Draws /rooms.json once a second, while the tab is shown. What the server sends is only ever set as text.

/**
 * @typedef {{ cpu_share: number, waiting_share: number }} Shares
 * @typedef {Shares & { function: string, defined_at: string, longest: number }} Cost
 * @typedef {Shares & { name: string, kind: string, members: number, flushes_per_second: number,
 *   lateness: number, costliest: Cost | null }} Summary
 * @typedef {{ key: string | null, function: string | null, remaining: number | null, speed: number,
 *   schedule: string }} Job
 * @typedef {{ depth: number, name: string | null, paused: boolean, scale: number, pending: number, jobs: Job[] }} Timer
 * @typedef {{ id: number, name: string, user_id: string | null, connected: boolean }} Member
 * @typedef {Summary & { sessions: Member[], functions: Cost[], timers: Timer[] | null, more_timers: boolean }} Details
 * @typedef {{ seconds: number, room: string | null, calls: { function: string, at: string }[] }} Holdup
 * @typedef {{ held: Holdup | null, open: number, found: number, cpu_share: number, rooms: Summary[],
 *   room?: Details | null }} Look
 */

const LOOK_MS = 1000;
const TIMEOUT_MS = 8000;
const POINTING_MS = 3000;
const HOLDUP_KEPT_MS = 30000;
const HEAVY_SHARE = 0.2;
const NOTABLE_WAITING = 0.02;
const LATE_SECONDS = 0.025;

/** @param {string} id */
const $ = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const find = /** @type {HTMLInputElement} */ ($("find"));
const chosenRoom = () => new URLSearchParams(location.hash.slice(1)).get("room");
let lookedAt = 0;

/** @param {string} tag @param {string} className @param {(Node | string)[]} children */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// Figures in words

/** @param {number} share */
const percent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${(share * 100).toFixed(1)}%`);

/** @param {number} seconds */
const millis = (seconds) => `${(seconds * 1000).toFixed(seconds < 0.001 ? 2 : seconds < 0.01 ? 1 : 0)} ms`;

/** @param {number} count @param {string} thing */
const counted = (count, thing) => `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;

/** @param {number} seconds */
function countdown(seconds) {
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const [days, hours] = [Math.floor(seconds / 86400), Math.floor(seconds / 3600) % 24];
  const [minutes, rest] = [Math.floor(seconds / 60) % 60, Math.floor(seconds) % 60].map((n) => `${n}`.padStart(2, "0"));
  return `${days ? `${days} d ` : ""}${hours}:${minutes}:${rest}`;
}

/** @param {string} name @param {string} place Its file and line. */
function functionLabel(name, place) {
  const file = element("span", "note place", place.replace(/^.*[\\/]/, ""));
  file.title = place;
  return [element("span", "code", name), " ", file];
}

/** @param {number} share */
function shareCell(share) {
  const cell = element("td", share >= HEAVY_SHARE ? "share heavy" : "share", percent(share));
  cell.style.setProperty("--share", `${share * 100}%`);
  return cell;
}

/** @param {Shares} shares */
function shareCells({ cpu_share, waiting_share }) {
  const waiting = waiting_share >= NOTABLE_WAITING ? shareCell(waiting_share) : element("td", "share");
  waiting.classList.add("waiting");
  return [shareCell(cpu_share), waiting];
}

// What holds the event loop. It stays for a while, as a short one is over before it can be read.

/** @type {(Holdup & { seenAt: number }) | null} */
let holdup = null;

/** @param {Holdup | null} held */
function drawHoldup(held) {
  if (held) holdup = { ...held, seenAt: lookedAt };
  $("holdup").hidden = !holdup || lookedAt - holdup.seenAt > HOLDUP_KEPT_MS;
  if (!holdup) return;
  const ago = Math.round((lookedAt - holdup.seenAt) / 1000);
  $("holdup-summary").replaceChildren(
    held ? "The event loop has been held" : `${ago} s ago, the event loop had been held`,
    ` for ${countdown(holdup.seconds)}, `,
    ...(holdup.room === null ? ["outside any room's jobs:"] : ["by room ", element("bdi", "", holdup.room), ":"]),
  );
  const calls = holdup.calls.map((call) => element("li", "", ...functionLabel(call.function, call.at)));
  if (held) $("holdup-calls").replaceChildren(...calls);
}

// The list. A room keeps its row and its link, so that a click or the focus outlasts a redraw.

/** @type {Map<string, HTMLElement>} */
let rows = new Map();
let pointedAt = -Infinity;

/** @param {Summary} room */
function roomRow(room) {
  let row = rows.get(room.name);
  if (!row) {
    const link = element("a", "", room.name);
    link.setAttribute("href", `#${new URLSearchParams({ room: room.name })}`);
    link.title = room.name;
    row = element("tr", "", element("td", "", link));
  }
  while (row.children.length > 1) row.lastElementChild?.remove();
  row.append(
    element("td", "kind", room.kind),
    element("td", "number", room.members.toLocaleString("en")),
    ...shareCells(room),
    element("td", room.lateness >= LATE_SECONDS ? "number late" : "number", millis(room.lateness)),
    element("td", "costliest code", room.costliest?.function ?? ""),
  );
  row.classList.toggle("chosen", room.name === chosenRoom());
  row.classList.toggle("heavy", Math.max(room.cpu_share, room.waiting_share) >= HEAVY_SHARE);
  return row;
}

/** @param {Look} look */
function drawList(look) {
  $("totals").textContent = `${counted(look.open, "room")}, using ${percent(look.cpu_share)} of a core`;
  // Rooms that cost about the same trade places at every look, so their order stands still while one is aimed at.
  const pointing = performance.now() - pointedAt < POINTING_MS;
  const places = new Map(pointing ? [...rows.keys()].map((name, at) => [name, at]) : []);
  const rooms = look.rooms.sort((a, b) => (places.get(a.name) ?? places.size) - (places.get(b.name) ?? places.size));
  const drawn = new Map(rooms.map((room) => [room.name, roomRow(room)]));
  for (const [name, row] of rows) if (!drawn.has(name)) row.remove();
  rows = drawn;
  let place = $("rooms").firstElementChild;
  for (const row of rows.values()) {
    if (row === place) place = place.nextElementSibling;
    else $("rooms").insertBefore(row, place);
  }
  const more = look.found - rooms.length;
  $("more-rooms").textContent = !look.found
    ? "No open room has that in its name or kind."
    : more
      ? `And ${counted(more, "room")} that cost no more. Find one by its name.`
      : "";
}

// One room

/** @type {{ label: HTMLElement, remaining: number, speed: number }[]} */
let countdowns = [];

function countDown() {
  const passed = (performance.now() - lookedAt) / 1000;
  for (const { label, remaining, speed } of countdowns) {
    label.textContent = countdown(Math.max(remaining - passed * speed, 0));
  }
}

/** @param {Job} job */
function jobLine(job) {
  const label = element("span", "due", "never");
  if (job.remaining !== null) countdowns.push({ label, remaining: job.remaining, speed: job.speed });
  const what = element("span", "", element("span", "code", job.function ?? "cooldown"));
  if (job.key !== null) what.append(" ", element("bdi", "key", job.key));
  what.append(" ", element("span", "note", job.schedule));
  return element("li", "", what, label);
}

/** @param {Timer} timer */
function timerBlock(timer) {
  const title = element("p", "", element("bdi", "", timer.depth ? (timer.name ?? "unnamed child") : "room.timer"));
  if (timer.paused) title.append(" ", element("span", "late", "paused"));
  if (timer.scale !== 1) title.append(" ", element("span", "late", `×${timer.scale}`));
  const jobs = element("ul", "", ...timer.jobs.map(jobLine));
  const more = timer.pending - timer.jobs.length;
  if (more > 0) jobs.append(element("li", "note", `and ${counted(more, "later job")}`));
  const block = element("div", "timer", title, jobs);
  block.style.setProperty("--depth", `${Math.min(timer.depth, 8)}`);
  return block;
}

/** @param {Cost} cost */
function functionRow(cost) {
  const name = element("td", "", ...functionLabel(cost.function, cost.defined_at));
  return element("tr", "", name, ...shareCells(cost), element("td", "number", millis(cost.longest)));
}

/** @param {Member} member */
function memberChip(member) {
  const user = member.user_id === null ? "" : ` user ${member.user_id}`;
  const notes = element("bdi", "note", `#${member.id}${user}${member.connected ? "" : ", dropped"}`);
  return element("li", member.connected ? "" : "late", element("bdi", "", member.name), " ", notes);
}

/** @param {Details | null | undefined} room Null if it is not open, and undefined if none is chosen. */
function drawRoom(room) {
  countdowns = [];
  $("room-name").textContent = chosenRoom();
  $("details").hidden = !room;
  if (!room) {
    const hint = "Choose a room to see its functions, timers and members.";
    $("room-summary").textContent = room === null ? "It is not open on this node. It may have closed, or be asleep." : hint;
    return;
  }
  $("room-summary").textContent =
    `${room.kind} · ${percent(room.cpu_share)} of a core · ${room.flushes_per_second} flushes a second, ` +
    `up to ${millis(room.lateness)} late`;

  const rest = room.cpu_share - room.functions.reduce((sum, cost) => sum + cost.cpu_share, 0);
  const others = element("td", "note", "writing, saving and all else");
  const last = element("tr", "", others, shareCell(Math.max(rest, 0)), element("td", "waiting"), element("td", ""));
  $("functions").replaceChildren(...room.functions.map(functionRow), last);

  $("timers").replaceChildren(...(room.timers ?? []).map(timerBlock));
  if (!room.timers) $("timers").append(element("p", "late", "The event loop is too busy to list them."));
  if (room.more_timers) $("timers").append(element("p", "note", "It has more timers than these."));

  $("members").replaceChildren(...room.sessions.map(memberChip));
  const more = room.members - room.sessions.length;
  if (more > 0 || !room.members) $("members").append(element("li", "note", more > 0 ? `and ${more} more` : "nobody"));
}

// Looking

let latest = 0;
let nextLook = 0;

async function look() {
  const mine = ++latest;
  clearTimeout(nextLook);
  if (document.hidden) return;
  const room = chosenRoom();
  const query = new URLSearchParams({ find: find.value.trim(), ...(room && { room }) });
  /** @type {Look | null} */
  const seen = await fetch(`rooms.json?${query}`, { signal: AbortSignal.timeout(TIMEOUT_MS) })
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);
  if (mine !== latest) return;
  nextLook = setTimeout(look, LOOK_MS);
  $("status").textContent = !seen ? "No answer; trying again" : seen.held ? "Held" : "Live";
  document.body.dataset.status = !seen ? "stale" : seen.held ? "held" : "live";
  countdowns = [];
  if (seen) {
    lookedAt = performance.now();
    drawHoldup(seen.held);
    drawList(seen);
    drawRoom(seen.room);
    countDown();
  }
}

$("rooms").addEventListener("click", ({ target }) => {
  if (target instanceof Element && !target.closest("a")) target.closest("tr")?.querySelector("a")?.click();
});
$("rooms").addEventListener("pointermove", ({ timeStamp }) => (pointedAt = timeStamp));
find.addEventListener("input", look);
addEventListener("hashchange", look);
document.addEventListener("visibilitychange", look);
setInterval(countDown, 100);
look();
