// A feed of one page of a list, with the buttons that turn it.

import { get } from "./api.js";
import { h } from "./dom.js";
import { Feed } from "./feed.js";
import { button } from "./parts.js";

export class PagedFeed extends Feed {
  #trail = [];

  constructor(signal, path, query, onChange) {
    super(signal, () => get(path, { ...this.query, after: this.#trail.at(-1) }), onChange);
    this.query = query;
  }

  filter(query = {}) {
    Object.assign(this.query, query);
    this.#turn([]);
  }

  /** Buttons that show all, or only those in one state. */
  stateButtons(states) {
    return [undefined, ...states].map((state) =>
      button(state ?? "all", () => this.filter({ state }), {
        "aria-pressed": `${state === this.query.state}`,
      }),
    );
  }

  pageButtons() {
    const [trail, next] = [this.#trail, this.value?.next ?? null];
    return (
      (trail.length > 0 || next !== null) &&
      h(
        "div",
        { class: "row end" },
        button("Previous", () => this.#turn(trail.slice(0, -1)), { disabled: !trail.length }),
        button("Next", () => this.#turn([...trail, next]), { disabled: next === null }),
      )
    );
  }

  #turn(trail) {
    this.#trail = trail;
    this.reload();
  }
}
