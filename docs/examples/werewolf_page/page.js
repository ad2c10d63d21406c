import { Client } from "./play/jobserver.js";

const PHASES = { waiting: "Waiting for players", night: "Night", day: "Day", over: "The game is over" };
const MOVES = { "night wolf": "kill", "night seer": "see" };
const MAX_LINES = 200;

const $ = (id) => document.getElementById(id);
const client = new Client(); // it connects to /play/, and the cookie logs it in

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children); // as text, never as HTML
  return made;
}

async function attempt(promise) {
  $("problem").textContent = "";
  await promise.catch((error) => ($("problem").textContent = error.message));
}

function button(text, label, act) {
  return element("button", { ariaLabel: label, onclick: () => attempt(act()) }, text);
}

/** Only if the rows have changed, and then the focus stays on its button. */
function drawList(list, rows, drawRow) {
  if (list.dataset.rows === JSON.stringify(rows)) return;
  list.dataset.rows = JSON.stringify(rows);
  const focused = list.contains(document.activeElement) && document.activeElement.ariaLabel;
  list.replaceChildren(...rows.map((row) => element("li", {}, ...drawRow(row))));
  if (focused) ([...list.querySelectorAll("button")].find((each) => each.ariaLabel === focused) ?? heading()).focus();
}

function heading() {
  return document.querySelector("section:not([hidden]) h2");
}

function show(place) {
  const isNew = $(place)?.hidden;
  for (const id of ["login", "lobby", "table"]) $(id).hidden = id !== place;
  $("talk").hidden = !["lobby", "table"].includes(place);
  if (isNew) (heading() ?? $("name")).focus();
  if (isNew) listTables();
}

// The lobby

async function listTables() {
  if ($("lobby").hidden) return;
  drawList($("tables"), await client.rooms("werewolf").catch(() => []), ({ name, players, listing }) => {
    const about = `${PHASES[listing.phase]}: ${players} at the table`;
    const which = `table ${name.slice(-4)}`;
    const join = listing.phase === "waiting" ? [button("Join", `Join ${which}`, () => client.join(name))] : [];
    const watch = button("Watch", `Watch ${which}`, () => client.join(name, { watch: true }));
    return [element("span", {}, about), ...join, watch];
  });
}

/** Whoever comes too late, or finds the table full, watches. */
async function followInvite() {
  const target = `werewolf:${location.hash.slice(1)}`;
  if (!location.hash || !client.me?.user_id) return;
  history.replaceState(null, "", location.pathname);
  await attempt(client.join(target).catch(() => client.join(target, { watch: true })));
}

// The table

function draw() {
  const { phase, present, alive, watching, me } = client.view;
  document.body.dataset.phase = phase ?? "";
  show(phase ? "table" : "lobby");
  if (!phase) return;

  const move = me?.alive && (phase === "day" ? "vote" : MOVES[`${phase} ${me.role}`]);
  const rows = (phase === "waiting" ? present : alive).map((name) => {
    return { name, isAway: !present.includes(name), move: name !== me?.name && move };
  });
  drawList($("players"), rows, ({ name, isAway, move }) => [
    element("span", {}, name, isAway ? " (away)" : ""),
    ...(move ? [button(move, `${move} ${name}`, () => client.call(move, { name }))] : []),
  ]);
  const role = me ? [`You are the ${me.role}${me.alive ? "" : ", and dead"}.`, ...me.visions] : ["It takes three."];
  $("role").textContent = client.me.spectator ? "You are watching." : role.join("\n");
  $("phase").textContent = PHASES[phase];
  $("watching").textContent = watching.length ? `Watching: ${watching.join(", ")}` : "";
  $("invite").value = new URL(`#${client.room.split(":")[1]}`, location).href;
  $("start").hidden = phase !== "waiting" || client.me.spectator;
}

function drawClock() {
  const { clock } = client.view;
  $("clock").hidden = !clock;
  $("clock").value = clock ? clock.remaining / clock.duration : 0;
  $("seconds").textContent = clock ? `${Math.ceil(clock.remaining)} s` : "";
  requestAnimationFrame(drawClock);
}

client.addEventListener("view", draw);

client.addEventListener("line", ({ detail: line }) => {
  if (/^(! login_required|\* (Logged in|You joined|You are watching|Room ))/.test(line)) return; // the page shows those
  $("log").append(element("p", {}, line.replace(/^\* /, "")));
  if ($("log").children.length > MAX_LINES) $("log").firstChild.remove();
  $("log").scrollTop = $("log").scrollHeight;
});

client.addEventListener("status", ({ detail: status }) => {
  const needsLogin = client.closeReason === "login_required";
  const texts = { reconnecting: "Reconnecting…", closed: needsLogin ? "" : "Disconnected. Reload to play here." };
  $("status").textContent = texts[status] ?? client.me.name;
  if (status === "closed") show(needsLogin ? "login" : "");
  else if (status !== "reconnecting") followInvite();
});

$("login").onsubmit = async (event) => {
  event.preventDefault();
  const request = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch("login", { ...request, body: JSON.stringify({ name: $("name").value }) }).catch(() => {});
  if (response?.ok) location.reload();
  else $("problem").textContent = "The login has failed. Try again.";
};
$("say").onsubmit = (event) => {
  event.preventDefault();
  client.send($("words").value);
  $("words").value = "";
};
$("match").onclick = () => attempt(client.match("werewolf"));
$("host").onclick = () => attempt(client.call("host"));
$("start").onclick = () => attempt(client.call("start"));
$("leave").onclick = () => attempt(client.leave());
$("invite").onfocus = () => $("invite").select();
addEventListener("hashchange", followInvite);
setInterval(listTables, 2000);
drawClock();
