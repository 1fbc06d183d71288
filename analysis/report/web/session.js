// The profile, and what the reader has chosen: an event, a search and a function.

import { indexIn } from "#address";
import { CallTree, ROOT } from "#call-tree";
import { unpack } from "#data";
import { amount, percent } from "#format";

/**
 * @import { State } from "#address"
 * @import { Label, Line, Palettes, Profile, SourceFile } from "#data"
 * @typedef {{function: number, at?: Line, callee?: number}} Selection With a callee, it was chosen
 *   as that function's caller.
 *
 * @typedef {object} View
 * @property {() => void} refresh Called when it is shown, or the event or the search changes.
 * @property {(selection: Selection) => void} [reveal]
 * @property {() => State} [save] Its zoom and its order, for the address.
 * @property {(state: State) => void} [restore] Called before `refresh`.
 * @property {boolean} [hasOneEvent] Whether it shows the same, whichever event is chosen.
 */

export class Session extends EventTarget {
  event = 0;
  query = "";
  /** For each function, whether the search finds it. @type {boolean[] | undefined} */
  matches;
  /** @type {Selection | undefined} */
  selection;
  /** @type {CallTree | undefined} */
  #calls;
  /** @type {Promise<SourceFile[]> | undefined} */
  #sourceFiles;

  /** @param {Profile} profile @param {Palettes} palettes */
  constructor(profile, palettes) {
    super();
    this.events = profile.events;
    this.functions = profile.functions;
    this.labels = profile.labels;
    this.omission = profile.omission;
    this.isNoise = profile.isNoise;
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

  get sourceFiles() {
    this.#sourceFiles ??= unpack("source");
    return this.#sourceFiles;
  }

  get eventName() {
    return this.events[this.event].name;
  }

  /** A profile counts the samples of all its events together. */
  get samplesName() {
    const sampled = this.events.filter(({ name }) => !name.endsWith("-CPU"));
    return sampled.length > 1 ? "All samples" : "Samples";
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
    this.query = query.trim();
    const text = this.query.replace(/\s*\[inlined\]$/, "");
    const test = nameTest(text);
    // A bare word would also find every function with a parameter of that type.
    const spelt = /[\s(<]/.test(text) && squeezed(text);
    this.matches = text
      ? this.functions.map(
          ({ name, signature }) =>
            test(name) || (spelt ? squeezed(signature).includes(spelt) : false),
        )
      : undefined;
    this.dispatchEvent(new Event("change"));
  }

  /** Why a view is empty, given its reason for not showing what a search found. @param {string} reason */
  whyEmpty(reason) {
    if (!this.matches) return `There is nothing to show for ${this.eventName}.`;
    if (!this.matches.includes(true)) return "Nothing matches the search.";
    return `What the search found ${reason}. The Flat tab lists it.`;
  }

  /** @param {number | null} chosen @param {Line} [at] @param {number} [callee] */
  select(chosen, at, callee) {
    this.selection = chosen === null ? undefined : { function: chosen, at, callee };
    this.dispatchEvent(new Event("select"));
  }

  /** Says that a view's zoom or order has changed. */
  moved() {
    this.dispatchEvent(new Event("move"));
  }

  /** @returns {State} */
  save() {
    const { function: chosen, at, callee } = this.selection ?? {};
    return {
      event: this.event ? String(this.event) : undefined,
      search: this.query,
      function: chosen?.toString(),
      line: at && `${at.file}-${at.line}`,
      callee: callee?.toString(),
    };
  }

  /** @param {State} state */
  restore(state) {
    this.event = indexIn(state.event, this.events.length) ?? 0;
    const [chosen, callee] = [state.function, state.callee].map((text) =>
      indexIn(text, this.functions.length),
    );
    this.selection =
      chosen === undefined ? undefined : { function: chosen, at: parseLine(state.line), callee };
    this.search(state.search ?? "");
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

/** @param {string | undefined} text @returns {Line | undefined} */
export function parseLine(text) {
  const [, file, line] = text?.match(/^(\d+)-(\d+)$/) ?? [];
  return line ? { file: Number(file), line: Number(line), text: `line ${line}` } : undefined;
}

/** @param {string} text */
function squeezed(text) {
  return text.toLowerCase().replace(/\s+/g, "");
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
