// The map of the nodes: one canvas, on which only the cells that changed are drawn again.

import { h } from "./dom.js";
import { clipped } from "./format.js";
import { layOut } from "./map-layout.js";
import { drawMark, markOf } from "./map-marks.js";
import { colour } from "./theme.js";

export class NodeMap {
  canvas = h("canvas", {
    tabindex: 0,
    role: "application",
    "aria-label": "Map of the nodes",
    "aria-describedby": "map-readout",
  });
  element = h("div", { class: "map" }, this.canvas);
  layout = { pitch: 1, height: 0, blocks: [], cells: [] };
  #pen = this.canvas.getContext("2d", { willReadFrequently: true });
  #image = null;
  #marks = new Map();

  /** After the nodes, the width or the theme have changed. */
  arrange(nodes) {
    const { canvas, element } = this;
    this.width = element.clientWidth;
    this.layout = layOut(nodes, this.width);
    this.#marks.clear();
    [canvas.width, canvas.height] = [this.width, this.layout.height].map(pixels);
    Object.assign(canvas.style, { width: `${this.width}px`, height: `${this.layout.height}px` });
    const pen = this.#pen;
    pen.font = `${pixels(11.5)}px ${getComputedStyle(canvas).fontFamily}`;
    pen.fillStyle = colour("faint");
    for (const { label, x, y, width } of this.layout.blocks) {
      pen.fillText(clipped(label, Math.floor(width / 6)), pixels(x), pixels(y + 12), pixels(width));
    }
    this.#image = canvas.width && canvas.height ? pen.getImageData(0, 0, canvas.width, canvas.height) : null;
  }

  /** Copies pixels itself, since a call to the canvas for each node takes many times as long. */
  paint() {
    if (!this.#image) return;
    const [image, scale] = [this.#image, this.#image.width / this.width];
    const [dots, size] = [new Uint32Array(image.data.buffer), Math.floor(this.layout.pitch * scale)];
    let [top, bottom] = [image.height, 0];
    for (const cell of this.layout.cells) {
      const mark = this.#mark(cell.node, size);
      if (cell.mark === mark) continue;
      cell.mark = mark;
      const [x, y] = [Math.floor(cell.x * scale), Math.floor(cell.y * scale)];
      for (let row = 0; row < size; row++) {
        const start = (y + row) * image.width + x;
        for (let column = 0; column < size; column++) dots[start + column] = mark[row * size + column];
      }
      top = Math.min(top, y);
      bottom = Math.max(bottom, y + size);
    }
    if (top < bottom) this.#pen.putImageData(image, 0, 0, 0, top, image.width, bottom - top);
  }

  #mark(node, size) {
    const name = markOf(node);
    const variants = this.#marks.get(name) ?? this.#marks.set(name, []).get(name);
    return (variants[2 * node.isFound + node.isSelected] ??= dotsOf(drawMark(name, size, node)));
  }
}

const pixels = (length) => Math.floor(length * devicePixelRatio);

const dotsOf = (canvas) =>
  new Uint32Array(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer);
