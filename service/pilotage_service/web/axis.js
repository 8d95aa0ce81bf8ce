// The time axis that the timeline and the utilisation chart share.

import { svg } from "./dom.js";
import { duration } from "./format.js";

const ROUND_SECONDS = [
  0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800,
  3600, 7200, 10800, 21600, 43200, 86400,
];
const AXIS_HEIGHT = 22;
const TICK_SPACE = 110;
const LEAST_WIDTH = 300;

export class Axis {
  constructor(timeline, width) {
    width = this.width = Math.max(width, LEAST_WIDTH);
    this.seconds = Math.max(timeline.end - timeline.start, 0.001);
    const longest = Math.max(8, ...timeline.lanes.map((lane) => laneLabel(lane).length));
    this.left = Math.min(7.2 * longest + 12, width / 3);
    this.right = width - 8;
  }

  /** Of a time since the start. */
  x(seconds) {
    const share = Math.min(Math.max(seconds / this.seconds, 0), 1);
    return Math.round(10 * (this.left + share * (this.right - this.left))) / 10;
  }

  label(y, text, title) {
    const props = { x: this.left - 8, y, "text-anchor": "end", "dominant-baseline": "central" };
    return svg("text", props, text, title && svg("title", {}, title));
  }

  chart(label, height, ...content) {
    const least = (this.seconds * TICK_SPACE) / (this.right - this.left);
    const step = ROUND_SECONDS.find((round) => round >= least) ?? 86400 * Math.ceil(least / 86400);
    const ticks = Array.from({ length: Math.floor(this.seconds / step) + 1 }, (_, tick) => {
      const x = this.x(tick * step);
      const anchor = x > this.right - 40 ? "end" : "middle";
      return [
        svg("path", { class: "rule", d: `M${x} 0V${height + 4}` }),
        svg("text", { x, y: height + 17, "text-anchor": anchor }, duration(tick * step)),
      ];
    });
    const viewBox = `0 0 ${this.width} ${height + AXIS_HEIGHT}`;
    return svg("svg", { class: "chart", viewBox, role: "img", "aria-label": label }, ticks, content);
  }
}

export function laneLabel({ first, size }) {
  const name = first.length > 18 ? `${first.slice(0, 8)}…${first.slice(-9)}` : first;
  return size > 1 ? `${name} +${size - 1}` : name;
}
