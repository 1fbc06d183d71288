// The data that analysis/src/html writes into the page.

import { byId } from "#dom";

/**
 * One value for each event, in nanoseconds or events, and then the number of samples.
 * @typedef {number[]} Amounts
 * @typedef {{file: number, line: number, text: string}} Line
 * @typedef {{name: string, isTime: boolean}} EventData
 * @typedef {"program" | "mpi" | "openmp" | "io" | "system"} Kind
 * @typedef {[number, number, number]} Rgb
 */

/**
 * @typedef {object} FunctionData
 * @property {string} name
 * @property {string} signature
 * @property {string} module
 * @property {Kind} kind
 * @property {Line | null} at
 * @property {boolean} isInlined Whether it never was really called.
 * @property {boolean} isListed Whether the command line's filters let it through.
 * @property {Amounts} own Exact, however the tree was cut.
 * @property {Amounts} total
 */

/**
 * What a node of the tree stands for.
 * @typedef {object} Label
 * @property {"root" | "call" | "inlined" | "loop" | "rest"} kind
 * @property {number | null} function The one that it is, or lies in.
 * @property {string} [name] If it is no function.
 * @property {Line} [at] Where a loop starts, or a call is made.
 */

/**
 * @typedef {object} Profile
 * @property {EventData[]} events
 * @property {FunctionData[]} functions
 * @property {Label[]} labels
 * @property {{up: number[], label: number[], own: number[][]}} tree For each node: how far back
 *   its parent is, and its label. `own` has a column for each of {@link Amounts}.
 * @property {string | null} omission
 * @property {boolean[]} [isNoise] In a comparison, whose two events are the runs B and A: for each
 *   node, whether its change is within sampling noise.
 */

/**
 * @typedef {{line: number, function: number | null, calls: number[], own: Amounts,
 *   total: Amounts}} SampledLine
 * @typedef {object} SourceFile
 * @property {number} id
 * @property {string} path
 * @property {string} name
 * @property {string | null} warning
 * @property {Amounts} own
 * @property {Amounts} total
 * @property {SampledLine[]} sampled
 * @property {[number, string][]} text Numbered lines, with gaps.
 */

/**
 * @typedef {object} HeatRow
 * @property {string} name
 * @property {"activity" | "function"} group
 * @property {number | null} function
 * @property {number} least
 * @property {number} mean
 * @property {number} greatest
 * @property {string} holder
 * @property {number[]} values One for each column.
 *
 * @typedef {object} HeatMap
 * @property {string} verdict
 * @property {string} noun
 * @property {number} members More than the columns, if a column stands for several.
 * @property {{name: string, tick: string}[]} columns
 * @property {HeatRow[]} rows
 */

/**
 * A cell is 0 for nothing, or 1 + 2 × node, and one more off the CPU.
 * In a row that has calls, it is one more than an index into the calls.
 * @typedef {{name: string, detail: string, isIdle: boolean, hasCalls: boolean,
 *   cells: number[], repeats: number[]}} TimelineRow
 * @typedef {object} Timeline
 * @property {number} start Nanoseconds after the job's start.
 * @property {number} step Nanoseconds between instants.
 * @property {number} instants
 * @property {number} threads More than the rows, if some were left out.
 * @property {TimelineRow[]} rows
 * @property {string[]} calls The MPI functions that were counted.
 */

/**
 * @typedef {object} Messages
 * @property {number} ranks
 * @property {number} group How many ranks share a row or a column.
 * @property {[from: number, to: number, messages: number, bytes: number][]} cells
 * @property {string[]} classes The classes of sizes.
 * @property {{name: string, messages: number[]}[]} functions With a count for each class.
 */

/**
 * @typedef {Record<"amount" | "difference" | "program" | "mpi" | "openmp", Rgb[]>} Palettes
 * @typedef {{profile: Profile, palettes: Palettes, source: SourceFile[], ranks: HeatMap,
 *   threads: HeatMap, messages: Messages, timeline: Timeline}} Parts
 */

/**
 * @template {keyof Parts} Name
 * @param {Name} name
 * @param {number} [event] For a part of which each event has its own.
 * @returns {Promise<Parts[Name]>}
 */
export function unpack(name, event) {
  const text = atob(byId(partId(name, event), HTMLScriptElement).text);
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(json).json();
}

/** @param {string} name @param {number} [event] */
export function hasPart(name, event) {
  return document.getElementById(partId(name, event)) !== null;
}

/** @param {string} name @param {number} [event] */
function partId(name, event) {
  return event === undefined ? `part-${name}` : `part-${name}-${event}`;
}
