// The picture of one node. Each state has a shape of its own, beside its colour.

import { colour } from "./theme.js";

const LEAST_DETAILED = 8; // pixels; a smaller mark takes its `coarse` line
const MARKS = {
  idle: { fill: "idle" },
  working: { fill: "working" },
  draining: { fill: "held", ink: "working", area: "M0 0V1H1z" },
  drained: { fill: "held", ink: "#3d2900", line: "M.36 .27V.73M.64 .27V.73", coarse: "M.5 0V1" },
  offline: { fill: "bad", ink: "card", line: "M.3 .3L.7 .7M.7 .3L.3 .7" },
  excluded: { fill: "line", ink: "faint", line: "M.25 .75L.75 .25" },
};

export const MARK_NAMES = Object.keys(MARKS);

export const markOf = ({ state, isWorking }) => (state !== "up" ? state : isWorking ? "working" : "idle");

/** A square canvas of `size` pixels, which is transparent where the gap to the next cell is. */
export function drawMark(name, size, { isFound = true, isSelected = false } = {}) {
  const { fill, ink, area, line, coarse = line } = MARKS[name];
  const canvas = Object.assign(document.createElement("canvas"), { width: size, height: size });
  const pen = canvas.getContext("2d");
  const side = size - Math.max(1, Math.round(size / 9));
  const paint = (value) => (value.startsWith("#") ? value : colour(value));
  const outline = new Path2D();
  outline.roundRect(0, 0, 1, 1, side < LEAST_DETAILED ? 0 : 0.18);
  pen.scale(side, side);
  pen.clip(outline);
  pen.globalAlpha = isFound ? 1 : 0.18;
  pen.fillStyle = paint(fill);
  pen.fill(outline);
  pen.fillStyle = pen.strokeStyle = paint(ink ?? fill);
  pen.lineWidth = Math.max(0.11, 1 / side);
  pen.lineCap = "round";
  pen.fill(new Path2D(area));
  pen.stroke(new Path2D(side < LEAST_DETAILED ? coarse : line));
  if (isSelected) {
    pen.globalAlpha = 1;
    pen.strokeStyle = paint("text");
    pen.lineWidth = Math.max(0.22, 2 / side);
    pen.stroke(outline);
  }
  return canvas;
}
