// What the reader has chosen, kept after the `#` of the address: `#flat?event=1&flat.sort=Total`.
// So a reload, Back and a link that is sent on all show the same.

/** @typedef {Record<string, string | undefined>} State A default is left out. */

/** Browsers limit how often the address may change. */
const DELAY_MS = 100;
/** Changes of one thing that follow each other so closely, as in typing, are one step for Back. */
const SAME_STEP_MS = 1000;

export class Address {
  tab = "";
  fields = new URLSearchParams();
  #timer = 0;
  #changed = "";
  #step = { changed: "", time: 0 };

  read() {
    clearTimeout(this.#timer);
    const [tab, fields] = location.hash.slice(1).split("?");
    this.tab = tab;
    this.fields = new URLSearchParams(fields);
    this.#step.changed = "";
  }

  /** The page's own fields, or those of a tab. @returns {State} */
  get(tab = "") {
    const prefix = tab && `${tab}.`;
    const fields = [...this.fields].filter(([key]) => key.startsWith(prefix));
    return Object.fromEntries(fields.map(([key, value]) => [key.slice(prefix.length), value]));
  }

  /** @param {State} state */
  set(state, tab = "") {
    for (const [name, value] of Object.entries(state)) {
      const key = tab ? `${tab}.${name}` : name;
      if ((this.fields.get(key) ?? "") === (value ?? "")) continue;
      if (value) this.fields.set(key, value);
      else this.fields.delete(key);
      this.#writeSoon(key);
    }
  }

  /** @param {string} tab */
  open(tab) {
    this.tab = tab;
    this.#writeSoon(tab);
  }

  /** @param {string} changed */
  #writeSoon(changed) {
    this.#changed = changed;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#write(), DELAY_MS);
  }

  #write() {
    const fields = String(this.fields);
    const hash = `#${this.tab}${fields && "?"}${fields}`;
    if (hash === location.hash) return;
    const step = { changed: this.#changed, time: performance.now() };
    const goesOn =
      step.changed === this.#step.changed && step.time < this.#step.time + SAME_STEP_MS;
    history[goesOn ? "replaceState" : "pushState"](null, "", hash);
    this.#step = step;
  }
}

/** An index into so many things, from an address that anyone may have typed. @param {string | undefined} text @param {number} length */
export function indexIn(text, length) {
  return text && /^\d+$/.test(text) && Number(text) < length ? Number(text) : undefined;
}
