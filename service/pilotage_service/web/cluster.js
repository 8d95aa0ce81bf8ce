// The nodes as the stream describes them, and which of them the user has found or selected.

import { expand, ids, isIdset, patterns } from "./hostlist.js";

export class Cluster {
  /** By rank: `{rank, host, state, isWorking, isFound, isSelected}`. */
  nodes = new Map();

  apply(message, { states, load }) {
    if (message.resources) this.#declare(message.resources.execution);
    if (message.resources || message.states) {
      for (const [state, idset] of Object.entries(states)) {
        for (const node of this.at(idset)) node.state = state;
      }
    }
    if (message.resources || message.load) {
      for (const node of this.nodes.values()) node.isWorking = false;
      for (const node of this.at(load.working)) node.isWorking = true;
    }
  }

  at(idset) {
    return ids(idset)
      .map((rank) => this.nodes.get(rank))
      .filter(Boolean);
  }

  where(test) {
    return [...this.nodes.values()].filter(test);
  }

  get selected() {
    return this.where((node) => node.isSelected);
  }

  select(nodes, { keep = false, value = true } = {}) {
    if (!keep) for (const node of this.nodes.values()) node.isSelected = false;
    for (const node of nodes) node.isSelected = value;
  }

  /** Finds by ranks, or by a hostlist in which a plain word that is no host's name is a part of one. */
  find(text, state) {
    const matches = text.trim() ? this.#matcher(text) : () => true;
    for (const node of this.nodes.values()) node.isFound = (!state || node.state === state) && matches(node);
  }

  #matcher(text) {
    if (isIdset(text)) {
      const ranks = new Set(ids(text.replace(/[[\]]/g, "")));
      return (node) => ranks.has(node.rank);
    }
    const [named, known] = [patterns(text), new Set(this.where(Boolean).map((node) => node.host))];
    const hosts = new Set(named.flatMap(expand));
    const words = named
      .filter((word) => !word.includes("[") && !known.has(word))
      .map((word) => word.toLowerCase());
    return ({ host }) => hosts.has(host) || words.some((word) => host.toLowerCase().includes(word));
  }

  #declare({ R_lite, nodelist }) {
    const hosts = nodelist.flatMap(patterns).flatMap(expand);
    const ranks = Uint32Array.from(R_lite.flatMap((entry) => ids(entry.rank))).sort();
    const old = this.nodes;
    this.nodes = new Map();
    ranks.forEach((rank, index) => {
      const [host, known] = [hosts[index], old.get(rank)];
      const fresh = { rank, host, state: "offline", isWorking: false, isFound: true, isSelected: false };
      this.nodes.set(rank, known?.host === host ? known : fresh);
    });
  }
}
