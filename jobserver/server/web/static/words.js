// Names and numbers, as people read them.

const MATCH = /^match-[0-9a-f]{20}$/;

/** @param {string} name One from a game's code, such as `time_left`. */
export function label(name) {
  return name.replace(/(?<=[^_])_(?=[^_])/g, " ").replace(/^./u, (letter) => letter.toUpperCase());
}

/**
 * @param {string} text
 * @param {number} most
 */
export function clipped(text, most) {
  return text.length > most ? `${text.slice(0, most)}…` : text;
}

/** @param {string} target As `kind:name`. A match's name is random, and means nothing to a player. */
export function roomName(target) {
  const name = target.slice(target.indexOf(":") + 1);
  return MATCH.test(name) ? "a match" : name;
}

/**
 * A notice with no match's name in it, except as something to type.
 * @param {string} notice
 */
export function withoutMatchNames(notice) {
  return notice
    .replace(/^(\* You (?:joined|are watching) a match\.).*/, "$1")
    .replace(/^\* Room match-[0-9a-f]{20}/, "* The match")
    .replace(/(?<!\/join |\w:)match-[0-9a-f]{20}/g, "the match");
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds === Infinity) return "no end";
  if (seconds <= 9.9) return `${(Math.ceil(seconds * 10) / 10).toFixed(1)} s`;
  const whole = Math.ceil(seconds);
  if (whole < 60) return `${whole} s`;
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const padded = (/** @type {number} */ number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(whole % 60)}`;
}
