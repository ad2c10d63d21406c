// The other modules describe what they want with `h`, and `patch` changes only what differs from the last time. So a
// redraw keeps the focus, typed text and a selection. A string only ever becomes a text node, and never markup.

/** @typedef {{ tag: string, props: Record<string, any>, children: Part[] }} Tree */
/** @typedef {Tree | string} Part */
/** @typedef {Part | false | null | undefined} Child Only parts are drawn, so one can be written as `wanted && part`. */

/** @type {WeakMap<Node, Tree>} */
const drawnFrom = new WeakMap();

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} tag
 * @param {Record<string, any>} props The element's properties, or its attributes if they have a hyphen. `key` tells it
 *   from its siblings, and one that begins with `--` is a variable for the style sheet.
 * @param {...Child} children
 * @returns {Tree}
 */
export function h(tag, props, ...children) {
  return { tag, props, children: partsOf(children) };
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, children) {
  const parts = partsOf(children);
  const oldKeys = keysOf([...parent.childNodes].map((node) => drawnFrom.get(node) ?? ""));
  const old = new Map(oldKeys.map((key, at) => [key, parent.childNodes[at]]));
  const nodes = keysOf(parts).map((key, at) => {
    const node = draw(parts[at], old.get(key));
    old.delete(key);
    return node;
  });
  for (const node of old.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Part} part
 * @param {Node} [node] The one to bring up to date. Without it, a new one is made.
 * @returns {Node}
 */
export function draw(part, node) {
  if (typeof part === "string") {
    node ??= new Text();
    if (node.nodeValue !== part) node.nodeValue = part;
    return node;
  }
  const element = /** @type {HTMLElement} */ (node ?? document.createElement(part.tag));
  const before = drawnFrom.get(element);
  if (before === part) return element;
  for (const name of Object.keys({ ...before?.props, ...part.props })) {
    if (part.props[name] !== before?.props[name]) set(element, name, part.props[name]);
  }
  drawnFrom.set(element, part);
  patch(element, part.children);
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {any} value
 */
function set(element, name, value) {
  if (name.startsWith("--")) element.style.setProperty(name, value);
  else if (!name.includes("-")) Object.assign(element, { [name]: value ?? "" });
  else if (value === undefined) element.removeAttribute(name);
  else element.setAttribute(name, value);
}

/** @param {Child[]} children */
function partsOf(children) {
  return /** @type {Part[]} */ (children.filter(Boolean));
}

/** @param {Part[]} parts Those that are alike are told apart by their order. */
function keysOf(parts) {
  const counts = new Map();
  return parts.map((part) => {
    const kind = typeof part === "string" ? "" : `${part.tag} ${part.props.key ?? part.props.className}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    return `${counts.get(kind)} ${kind}`;
  });
}
