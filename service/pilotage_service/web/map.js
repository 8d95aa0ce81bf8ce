// The map of the nodes: one canvas, on which only the cells that changed are drawn again.

import { h } from "./dom.js";
import { clipped } from "./format.js";
import { layOut } from "./map-layout.js";
import { drawMark, markOf } from "./map-marks.js";
import { colour } from "./theme.js";

export class NodeMap {
  canvas = h("canvas", { tabindex: 0, role: "application", "aria-label": "Map of the nodes", "aria-describedby": "map-readout" });
  element = h("div", { class: "map" }, this.canvas);
  layout = { pitch: 1, height: 0, blocks: [], cells: [] };
  #marks = new Map();

  /** After the nodes, the width or the theme have changed. */
  arrange(nodes) {
    const { canvas, element } = this;
    this.width = element.clientWidth;
    this.layout = layOut(nodes, this.width);
    this.#marks.clear();
    [canvas.width, canvas.height] = [this.width, this.layout.height].map(pixels);
    Object.assign(canvas.style, { width: `${this.width}px`, height: `${this.layout.height}px` });
    const pen = canvas.getContext("2d");
    pen.font = `${pixels(11.5)}px ${getComputedStyle(canvas).fontFamily}`;
    pen.fillStyle = colour("faint");
    for (const { label, x, y, width } of this.layout.blocks) {
      pen.fillText(clipped(label, Math.floor(width / 6)), pixels(x), pixels(y + 12), pixels(width));
    }
  }

  paint() {
    const pen = this.canvas.getContext("2d");
    for (const cell of this.layout.cells) {
      const mark = this.#mark(cell.node);
      if (cell.mark === mark) continue;
      if (cell.mark) pen.clearRect(pixels(cell.x), pixels(cell.y), mark.width, mark.height);
      pen.drawImage(mark, pixels(cell.x), pixels(cell.y));
      cell.mark = mark;
    }
  }

  #mark(node) {
    const name = markOf(node);
    const variants = this.#marks.get(name) ?? this.#marks.set(name, []).get(name);
    return (variants[2 * node.isFound + node.isSelected] ??= drawMark(name, pixels(this.layout.pitch), node));
  }
}

const pixels = (length) => Math.floor(length * devicePixelRatio);
