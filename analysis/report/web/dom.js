// Building elements. Strings only ever become text nodes.

/** @typedef {Node | string} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function make(tag, className = "", ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * @template {Element} E
 * @param {string} id
 * @param {new () => E} type
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (element instanceof type) return element;
  throw new Error(`the page has no ${id}`);
}

/** @param {string} text @param {() => void} act */
export function button(text, act) {
  const element = make("button", "", text);
  element.addEventListener("click", act);
  return element;
}

/** @param {string} text @param {boolean} checked @param {(checked: boolean) => void} act */
export function checkbox(text, checked, act) {
  const input = Object.assign(make("input"), { type: "checkbox", checked });
  input.addEventListener("change", () => act(input.checked));
  return Object.assign(make("label", "", input, text), { input });
}

/** A square of colour, for a legend. @param {string} colour */
export function swatch(colour) {
  const element = make("i");
  element.style.background = colour;
  return element;
}

const tip = Object.assign(make("div", "tip"), { role: "status" });
const TIP_GAP = 14;
const cursor = make("div", "cursor");

/** @typedef {(x: number, y: number) => string[] | undefined} Describe */
/** @type {WeakMap<HTMLElement, Describe>} */
const describers = new WeakMap();

/** A title, and then any other lines, beside a point of the window. @param {string[] | undefined} text @param {number} x @param {number} y */
function showTip(text, x, y) {
  const [title, ...lines] = text ?? [];
  if (title === undefined) return tip.remove();
  const rest = lines.filter(Boolean).map((line) => make("div", "", line));
  tip.replaceChildren(make("b", "", title), ...rest);
  if (!tip.isConnected) document.body.append(tip);
  const left = Math.min(x + TIP_GAP, innerWidth - tip.offsetWidth - TIP_GAP);
  const isLow = y + tip.offsetHeight + 2 * TIP_GAP > innerHeight;
  tip.style.translate = `${left}px ${y + (isLow ? -tip.offsetHeight - TIP_GAP : TIP_GAP)}px`;
}

export function hideTip() {
  tip.remove();
  cursor.remove();
}

/**
 * Shows what `describe` says of the point under the mouse.
 * @param {HTMLElement} element @param {Describe} describe
 */
export function explain(element, describe) {
  describers.set(element, describe);
  element.addEventListener("mousemove", ({ offsetX, offsetY, clientX, clientY }) => {
    cursor.remove();
    showTip(describe(offsetX, offsetY), clientX, clientY);
  });
  for (const type of ["mouseleave", "mousedown", "blur"]) element.addEventListener(type, hideTip);
}

/**
 * Outlines a part of a picture for the keyboard, and explains its middle.
 * @param {HTMLElement} element
 * @param {{left: number, top: number, width: number, height: number}} part
 */
export function pointAt(element, { left, top, width, height }) {
  const { x, y } = element.getBoundingClientRect();
  cursor.style.translate = `${x + left}px ${y + top}px`;
  cursor.style.width = `${width}px`;
  cursor.style.height = `${height}px`;
  document.body.append(cursor);
  const [across, down] = [left + width / 2, top + height / 2];
  showTip(describers.get(element)?.(across, down), x + across, y + down);
}

/**
 * Lets a picture take the focus and these keys. After each, and on arrival by Tab, `point` is called.
 * @param {HTMLElement} element @param {string} label
 * @param {Record<string, () => void>} keys @param {() => void} point
 */
export function takeKeys(element, label, keys, point) {
  Object.assign(element, { tabIndex: 0, role: "application", ariaLabel: label });
  element.addEventListener("focus", () => element.matches(":focus-visible") && point());
  element.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(keys, event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    keys[event.key]();
    if (document.activeElement === element) point();
  });
}
