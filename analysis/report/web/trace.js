// What each thread was doing at each instant, and the colour that stands for it.

import { paler } from "#colours";

/**
 * @import { Rgb, Timeline } from "#data"
 * @import { Session } from "#session"
 */

/** Stands for the functions that have no colour of their own. */
export const OTHER = -1;
/** @type {Rgb} */
const GREY = [200, 205, 212];
const OFF_CPU_WHITENESS = 0.55;

export class Trace {
  /** For each node, the function that it is drawn as. @type {Int32Array} */
  drawnAs = new Int32Array();
  /** @type {Map<number, Rgb>} */
  colours = new Map();
  /** For each value of a cell, its pixel. @type {Uint32Array} */
  pixels = new Uint32Array();
  /** The same for a row of MPI calls. @type {Uint32Array} */
  callPixels = new Uint32Array();

  /** @param {Session} session @param {Timeline} timeline */
  constructor(session, { rows, instants, calls }) {
    this.session = session;
    const { tree, labels } = session;
    /** How often each value of a cell comes. */
    this.counts = new Uint32Array(2 * tree.size + 1);
    this.rows = rows.map(({ cells, repeats, hasCalls }) => {
      const row = new Uint32Array(instants);
      let instant = 0;
      cells.forEach((cell, run) => {
        row.fill(cell, instant, instant + repeats[run]);
        instant += repeats[run];
        if (!hasCalls) this.counts[cell] += repeats[run];
      });
      return row;
    });
    /** For each MPI function that was timed, the function that was sampled, or `OTHER`. */
    this.called = calls.map((call) => session.functions.findIndex(({ name }) => name === call));
    this.isCall = labels.map(({ kind }) => kind === "call");
    /** For each node, how many real calls lead to it. */
    this.depth = new Int32Array(tree.size);
    this.deepest = 1;
    for (let node = 1; node < tree.size; node++) {
      this.depth[node] = this.depth[tree.parent[node]] + Number(this.isCall[tree.label[node]]);
      if (this.occurrences(node) > 0) this.deepest = Math.max(this.deepest, this.depth[node]);
    }
  }

  /** @param {number} node */
  occurrences(node) {
    return this.counts[2 * node + 1] + this.counts[2 * node + 2];
  }

  /**
   * Draws each stack as its call at a depth, or its last if it is shorter. With a search, as the
   * outermost function that is found.
   * @param {number} depth
   */
  colourAt(depth) {
    const { tree, labels, found } = this.session;
    const outermost = found && tree.outermost(found);
    this.drawnAs = new Int32Array(tree.size).fill(OTHER);
    /** @type {Map<number, number>} */
    const weights = new Map();
    for (let node = 1; node < tree.size; node++) {
      const isChosen = outermost
        ? outermost[node] === node
        : this.isCall[tree.label[node]] && this.depth[node] <= depth;
      const chosen = isChosen ? labels[tree.label[node]].function : null;
      const drawn = chosen ?? this.drawnAs[tree.parent[node]];
      this.drawnAs[node] = drawn;
      const weight = this.occurrences(node);
      if (weight > 0 && drawn !== OTHER) weights.set(drawn, (weights.get(drawn) ?? 0) + weight);
    }
    this.handOutColours([...weights].sort((a, b) => b[1] - a[1]).map(([index]) => index));
  }

  /** @param {number[]} functions The largest first. */
  handOutColours(functions) {
    const { program, mpi, openmp } = structuredClone(this.session.palettes);
    const left = { program, mpi, openmp, io: program, system: program };
    this.colours.clear();
    for (const index of functions) {
      const colour = left[this.session.functions[index].kind].shift();
      if (colour) this.colours.set(index, colour);
    }
    this.colours.set(OTHER, GREY);

    this.pixels = new Uint32Array(this.counts.length);
    const bytes = new Uint8Array(this.pixels.buffer);
    this.counts.forEach((count, cell) => {
      if (count === 0 || cell === 0) return;
      const colour = this.colours.get(this.functionOf(cell)) ?? GREY;
      bytes.set([...paler(colour, isOffCpu(cell) ? OFF_CPU_WHITENESS : 0), 255], 4 * cell);
    });
    const ofCalls = this.called.flatMap((index) => [...(this.colours.get(index) ?? GREY), 255]);
    this.callPixels = new Uint32Array(Uint8Array.from([0, 0, 0, 0, ...ofCalls]).buffer);
  }

  /** @param {number} cell Not an empty one. */
  functionOf(cell) {
    return this.drawnAs[nodeOf(cell)];
  }
}

/** @param {number} cell */
export function nodeOf(cell) {
  return (cell - 1) >> 1;
}

/** @param {number} cell */
export function isOffCpu(cell) {
  return cell > 0 && cell % 2 === 0;
}
