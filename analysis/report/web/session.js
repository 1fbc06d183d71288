// The profile, and what the reader has chosen: an event, a search and a function.

import { CallTree, ROOT } from "#call-tree";
import { amount, percent } from "#format";

/**
 * @import { Label, Line, Palettes, Profile } from "#data"
 * @typedef {{function: number, at?: Line}} Selection
 *
 * @typedef {object} View
 * @property {() => void} refresh Called when it is shown, or the event or the search changes.
 * @property {(selection: Selection) => void} [reveal]
 * @property {boolean} [hasOneEvent] Whether it shows the first event, whichever is chosen.
 */

export class Session extends EventTarget {
  event = 0;
  /** For each function, whether the search finds it. @type {boolean[] | undefined} */
  matches;
  /** @type {Selection | undefined} */
  selection;
  /** @type {CallTree | undefined} */
  #calls;

  /** @param {Profile} profile @param {Palettes} palettes */
  constructor(profile, palettes) {
    super();
    this.events = profile.events;
    this.functions = profile.functions;
    this.labels = profile.labels;
    this.omission = profile.omission;
    this.palettes = palettes;
    const { up, label, own } = profile.tree;
    const parent = up.map((distance, node) => node - distance);
    this.tree = new CallTree(parent, label, own);
    this.hasLoops = this.labels.some(isLoop);
  }

  /** The tree without loops. */
  get calls() {
    this.#calls ??= this.hasLoops ? this.tree.without(this.labels.map(isLoop)) : this.tree;
    return this.#calls;
  }

  /** The chosen event's value in the whole job. */
  get whole() {
    return this.tree.total[this.event][ROOT];
  }

  /** Where amounts hold the number of samples. */
  get samples() {
    return this.events.length;
  }

  /** @param {number} event */
  choose(event) {
    this.event = event;
    this.dispatchEvent(new Event("change"));
  }

  /** @param {string} query A part of a name, or a regular expression. */
  search(query) {
    const text = query.trim();
    const test = nameTest(text);
    this.matches = text ? this.functions.map(({ name }) => test(name)) : undefined;
    this.dispatchEvent(new Event("change"));
  }

  /** @param {number | null} chosen @param {Line} [at] */
  select(chosen, at) {
    this.selection = chosen === null ? undefined : { function: chosen, at };
    this.dispatchEvent(new Event("select"));
  }

  /** Whether the search lets a function through. @param {number | null} index */
  passes(index) {
    return !this.matches || (index !== null && this.matches[index]);
  }

  /** For each label, whether it is a call of such a function. @param {(index: number) => boolean} test */
  callsOf(test) {
    return this.labels.map(
      (label) => label.function !== null && !isLoop(label) && test(label.function),
    );
  }

  /** For each label, whether the search finds it. */
  get found() {
    const { matches } = this;
    return matches && this.callsOf((index) => matches[index]);
  }

  /** @param {Label} label */
  functionOf(label) {
    return label.function === null ? undefined : this.functions[label.function];
  }

  /** @param {Label} label */
  nameOf(label) {
    return label.name ?? this.functionOf(label)?.name ?? "";
  }

  /** @param {number} value @param {number} largest */
  amount(value, largest = value) {
    return amount(value, this.events[this.event].isTime, largest);
  }

  /** `1.20 s (12.0%)` @param {number} value */
  share(value) {
    return value ? `${this.amount(value)} (${percent(value, this.whole)})` : "0";
  }
}

/** @param {Label} label */
function isLoop(label) {
  return label.kind === "loop";
}

/** @param {string} query @returns {(name: string) => boolean} */
function nameTest(query) {
  const part = query.toLowerCase();
  /** @param {string} name */
  const contains = (name) => name.toLowerCase().includes(part);
  // In a name such as operator[] or operator(), brackets are meant as they stand.
  if (!/[|^$*]/.test(query)) return contains;
  try {
    const pattern = new RegExp(query.replace(/(?<![.\])\\])\*/g, ".*"), "i");
    return (name) => contains(name) || pattern.test(name);
  } catch {
    return contains;
  }
}
