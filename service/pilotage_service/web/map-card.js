// The map, with its search, its key, and the line that names the node pointed at.

import { h, show } from "./dom.js";
import { counted } from "./format.js";
import { listenToMap } from "./map-input.js";
import { drawMark, MARK_NAMES, markOf } from "./map-marks.js";
import { NodeMap } from "./map.js";
import { button, card, note } from "./parts.js";

const HINT = "Click or drag to select; Shift adds. Or use the arrow keys and Space.";
const PLACEHOLDER = "Find hosts, such as node[01-16]";

export class MapCard {
  /** Only nodes in this state are found. */
  state = null;
  #map = new NodeMap();
  #search = h("input", {
    type: "search",
    placeholder: PLACEHOLDER,
    "aria-label": "Find hosts",
    spellcheck: "false",
  });
  #found = h("span", { class: "row", "aria-live": "polite" });
  #readout = h("span", { id: "map-readout", class: "readout faint small", "aria-live": "polite" }, HINT);
  #keys = h("span", { class: "row" });
  #empty = note("There are no nodes yet. Start ", h("code", {}, "pilotage agent"), ", or load an inventory.");
  #footer = h("div", { class: "row map-footer" }, this.#readout, this.#keys);
  element = card("Nodes", [this.#found, this.#search], this.#empty, this.#map.element, this.#footer);

  constructor(cluster, select, signal) {
    Object.assign(this, { cluster, select });
    this.#empty.hidden = true;
    listenToMap(this.#map, select, (node) =>
      show(this.#readout, node ? `${node.host}: ${markOf(node)}, rank ${node.rank}` : HINT),
    );
    this.#search.oninput = () => this.draw();
    this.#search.addEventListener(
      "keydown",
      ({ key }) => key === "Enter" && this.#isSearching && this.#selectFound(),
    );
    const resized = new ResizeObserver(
      () => this.#map.width !== this.#map.element.clientWidth && requestAnimationFrame(rearrange),
    );
    const rearrange = () => this.#map.width !== undefined && this.arrange();
    resized.observe(this.#map.element);
    signal.addEventListener("abort", () => resized.disconnect());
    addEventListener("themechange", rearrange, { signal });
    addEventListener("keydown", (event) => this.#onKey(event), { signal });
  }

  arrange() {
    this.#empty.hidden = this.cluster.nodes.size > 0;
    this.#footer.hidden = this.#map.canvas.hidden = !this.#empty.hidden;
    this.#map.arrange([...this.cluster.nodes.values()]);
    show(
      this.#keys,
      MARK_NAMES.map((name) => {
        const mark = drawMark(name, 32);
        mark.style.width = "14px";
        return h("span", { class: "key" }, mark, name);
      }),
    );
    this.draw();
  }

  draw() {
    try {
      this.cluster.find(this.#search.value, this.state);
      const count = this.#isSearching && this.cluster.where((node) => node.isFound).length;
      const offer = count
        ? button(`Select ${counted(count, "node")}`, () => this.#selectFound())
        : "No node matches.";
      show(this.#found, this.#isSearching && offer);
    } catch (error) {
      for (const node of this.cluster.nodes.values()) node.isFound = false;
      show(this.#found, h("span", { class: "problem" }, error.message));
    }
    this.#map.paint();
  }

  get #isSearching() {
    return Boolean(this.state || this.#search.value.trim());
  }

  #selectFound() {
    this.select(this.cluster.where((node) => node.isFound));
  }

  #onKey(event) {
    if (event.target.closest("dialog, input")) return;
    if (event.key === "Escape") this.select([]);
    if (event.key === "/") {
      event.preventDefault();
      this.#search.focus();
    }
  }
}
