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
  return make("label", "", input, text);
}

/** A square of colour, for a legend. @param {string} colour */
export function swatch(colour) {
  const element = make("i");
  element.style.background = colour;
  return element;
}

const tip = make("div", "tip");
const TIP_GAP = 14;

/**
 * Shows what `describe` says of the point under the mouse: a title, and then any other lines.
 * @param {HTMLElement} element
 * @param {(x: number, y: number) => string[] | undefined} describe
 */
export function explain(element, describe) {
  element.addEventListener("mousemove", (event) => {
    const [title, ...lines] = describe(event.offsetX, event.offsetY) ?? [];
    if (title === undefined) return tip.remove();
    const rest = lines.filter(Boolean).map((line) => make("div", "", line));
    tip.replaceChildren(make("b", "", title), ...rest);
    document.body.append(tip);
    const left = Math.min(event.clientX + TIP_GAP, innerWidth - tip.offsetWidth - TIP_GAP);
    const isLow = event.clientY + tip.offsetHeight + 2 * TIP_GAP > innerHeight;
    const top = event.clientY + (isLow ? -tip.offsetHeight - TIP_GAP : TIP_GAP);
    tip.style.translate = `${left}px ${top}px`;
  });
  element.addEventListener("mouseleave", () => tip.remove());
  element.addEventListener("mousedown", () => tip.remove());
}
