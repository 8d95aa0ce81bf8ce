// Draws where and when units ran: a bar for each attempt or, when they are too many, a shade for how busy.

import { Axis, laneLabel } from "./axis.js";
import { h, svg } from "./dom.js";
import { counted, duration, sum } from "./format.js";

const PLOT_HEIGHT = 340;
const MOST_TRACKS = 200;
const LABEL_HEIGHT = 13;
const SHADES = 8;

/** Gives the chart, and its key. */
export function drawTimeline(timeline, width) {
  const axis = new Axis(timeline, width);
  const tracks = timeline.spans && timeline.lanes.length === timeline.hosts && tracksOf(timeline);
  const asBars = tracks && sum(tracks.map((lane) => lane.length)) <= MOST_TRACKS;
  const { height, shapes, crosses, keys } = asBars
    ? asSpans(timeline, axis, tracks)
    : asShades(timeline, axis);
  const label = `${counted(timeline.attempts, "attempt")} on ${counted(timeline.hosts, "node")}`;
  if (crosses.length) keys.push(keyOf("failed", crossesAt([[9, 6]])));
  return { chart: axis.chart(label, height, shapes, crossesAt(crosses)), keys };
}

/** For each lane, its attempts in rows in which none overlap. */
function tracksOf({ lanes, spans }) {
  const tracks = new Map(lanes.map((lane) => [lane.first, []]));
  for (const span of spans.toSorted((one, other) => one.started - other.started)) {
    const lane = tracks.get(span.host);
    const free = lane.find((track) => track.at(-1).ended <= span.started);
    free ? free.push(span) : lane.push([span]);
  }
  return [...tracks.values()];
}

function asSpans(timeline, axis, tracks) {
  const pitch = Math.min(18, Math.max(2.5, PLOT_HEIGHT / sum(tracks.map((lane) => lane.length))));
  const [shapes, crosses] = [[], []];
  let top = 0;
  timeline.lanes.forEach((lane, index) => {
    const height = Math.max(tracks[index].length * pitch, LABEL_HEIGHT - 3);
    shapes.push(laneBox(axis, top, height), axis.label(top + height / 2, laneLabel(lane), lane.first));
    tracks[index].forEach((track, row) => {
      for (const { name, started, ended, outcome } of track) {
        const [x, end, y] = [
          axis.x(started - timeline.start),
          axis.x(ended - timeline.start),
          top + row * pitch,
        ];
        const box = { x, y: y + pitch * 0.1, width: Math.max(end - x - 1, 1), height: pitch * 0.8, rx: 1.5 };
        const title = svg("title", {}, `${name}: ${outcome}, ${duration(ended - started)}`);
        shapes.push(svg("rect", { class: `span ${outcome}`, ...box }, title));
        if (outcome === "failed") crosses.push([end, y + pitch / 2]);
      }
    });
    top += height + 4;
  });
  const outcomes = new Set(timeline.spans.map((span) => span.outcome));
  outcomes.delete("failed");
  const keys = [...outcomes].sort().map((outcome) => keyOf(outcome, swatch({ class: `span ${outcome}` })));
  return { height: top, shapes, crosses, keys };
}

function asShades(timeline, axis) {
  const { lanes, step } = timeline;
  const pitch = Math.min(26, Math.floor(PLOT_HEIGHT / lanes.length));
  const fullest = Math.max(1e-9, ...lanes.map((lane) => Math.max(...lane.busy) / lane.size));
  const paths = Array(SHADES + 1).fill("");
  const [shapes, crosses] = [[], []];
  lanes.forEach((lane, index) => {
    const top = index * pitch;
    shapes.push(laneBox(axis, top, pitch - 1));
    if (index % Math.ceil(LABEL_HEIGHT / pitch) === 0) {
      shapes.push(axis.label(top + pitch / 2 + 2, laneLabel(lane), `${lane.first} to ${lane.last}`));
    }
    const shades = levelled(lane.busy, timeline).map((cores) =>
      Math.min(SHADES, Math.ceil((SHADES * cores) / lane.size / fullest)),
    );
    for (let [from, to] = [0, 1]; from < shades.length; to++) {
      if (shades[to] === shades[from]) continue;
      paths[shades[from]] +=
        `M${axis.x(from * step)} ${top}H${axis.x(to * step)}v${pitch - 1}H${axis.x(from * step)}z`;
      from = to;
    }
    crosses.push(...lane.failed.map((column) => [axis.x((column + 0.5) * step), top + pitch / 2]));
  });
  const shade = (level) => ({ class: "heat", "fill-opacity": (0.85 * level) / SHADES });
  shapes.push(paths.map((d, level) => level > 0 && svg("path", { ...shade(level), d })));
  const keys = [keyOf("few cores busy", swatch(shade(2))), keyOf("many", swatch(shade(SHADES)))];
  return { height: lanes.length * pitch, shapes, crosses, keys };
}

/** Only a part of the last column has passed, so its mean is too low. */
export function levelled(busy, { start, end, step }) {
  const part = (end - start) / step - (busy.length - 1);
  return busy.with(-1, part > 0.05 ? busy.at(-1) / part : (busy.at(-2) ?? 0));
}

const laneBox = (axis, y, height) =>
  svg("rect", { class: "lane", x: axis.left, y, width: axis.right - axis.left, height });

function crossesAt(points) {
  const d = points.map(([x, y]) => `M${x - 3} ${y - 3}l6 6m0-6l-6 6`).join("");
  return [svg("path", { class: "cross halo", d }), svg("path", { class: "cross", d })];
}

const swatch = (props) => svg("rect", { x: 1, y: 1, width: 16, height: 10, rx: 2, ...props });

const keyOf = (meaning, shape) =>
  h(
    "span",
    { class: "key" },
    svg("svg", { class: "chart", viewBox: "0 0 18 12", "aria-hidden": "true" }, shape),
    meaning,
  );
