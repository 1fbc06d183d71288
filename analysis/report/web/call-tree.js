// A tree in flat arrays, which stay quick at hundreds of thousands of nodes.

export const ROOT = 0;

/** A parent comes before its children, and the root is its own parent. */
export class CallTree {
  /** If it was made by `without`: its node for each of the original's. @type {Int32Array | undefined} */
  fromOriginal;

  /**
   * @param {number[]} parent
   * @param {number[]} label
   * @param {number[][]} own A column for each event, and one for samples.
   */
  constructor(parent, label, own) {
    this.parent = parent;
    this.label = label;
    this.own = own;
    this.size = parent.length;
    this.total = own.map((column) => this.inclusive(column));
    this.firstChild = new Int32Array(this.size);
    this.nextSibling = new Int32Array(this.size);
    for (let node = this.size - 1; node > ROOT; node--) {
      this.nextSibling[node] = this.firstChild[parent[node]];
      this.firstChild[parent[node]] = node;
    }
  }

  /** Each node's value with those of all below it. @param {ArrayLike<number>} values */
  inclusive(values) {
    const sums = new Float64Array(values);
    for (let node = this.size - 1; node > ROOT; node--) sums[this.parent[node]] += sums[node];
    return sums;
  }

  /** @param {number} node */
  children(node) {
    const children = [];
    for (let child = this.firstChild[node]; child; child = this.nextSibling[child]) {
      children.push(child);
    }
    return children;
  }

  /** From the root to `node`. @param {number} node */
  path(node) {
    const path = [node];
    for (let at = node; at !== ROOT; at = this.parent[at]) path.push(this.parent[at]);
    return path.reverse();
  }

  /**
   * For each node, the outermost on its path whose label is marked, or else the root.
   * @param {boolean[]} marked
   */
  outermost(marked) {
    const found = new Int32Array(this.size);
    for (let node = 1; node < this.size; node++) {
      found[node] = found[this.parent[node]] || (marked[this.label[node]] ? node : ROOT);
    }
    return found;
  }

  /**
   * For each node, the part of its total that is in or below a marked label.
   * @param {boolean[]} marked @param {number} event
   */
  within(marked, event) {
    const found = this.outermost(marked);
    return this.inclusive(this.own[event].map((value, node) => (found[node] ? value : 0)));
  }

  /** The tree in which each marked node is part of its parent. @param {boolean[]} marked */
  without(marked) {
    const [parent, label] = [[ROOT], [this.label[ROOT]]];
    const own = this.own.map((column) => [column[ROOT]]);
    /** @type {Map<number, number>} */
    const known = new Map();
    const moved = new Int32Array(this.size);
    for (let node = 1; node < this.size; node++) {
      const above = moved[this.parent[node]];
      const key = above * marked.length + this.label[node];
      let target = marked[this.label[node]] ? above : known.get(key);
      if (target === undefined) {
        target = parent.push(above) - 1;
        label.push(this.label[node]);
        for (const column of own) column.push(0);
        known.set(key, target);
      }
      moved[node] = target;
      for (let column = 0; column < own.length; column++) {
        own[column][target] += this.own[column][node];
      }
    }
    return Object.assign(new CallTree(parent, label, own), { fromOriginal: moved });
  }
}
