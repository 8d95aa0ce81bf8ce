// Draws a workload's busy cores over time.

import { Axis } from "./axis.js";
import { svg } from "./dom.js";
import { number, sum } from "./format.js";
import { levelled } from "./timeline.js";

const [CEILING, FLOOR] = [8, 110];

export function usageOf(timeline) {
  const busy = timeline.lanes[0].busy.map((_, column) =>
    sum(timeline.lanes.map((lane) => lane.busy[column])),
  );
  const coreSeconds = sum(busy) * timeline.step;
  const mean = coreSeconds / (timeline.end - timeline.start || 1);
  return { busy: levelled(busy, timeline), coreSeconds, mean, peak: Math.max(...busy) };
}

export function drawUtilisation(timeline, width) {
  const axis = new Axis(timeline, width);
  const { busy, mean, peak } = usageOf(timeline);
  const most = timeline.capacity ?? Math.max(1, Math.ceil(peak - 0.01));
  const y = (cores) => (FLOOR - (FLOOR - CEILING) * Math.min(1, cores / Math.max(most, peak))).toFixed(1);
  const points = busy
    .map((cores, column) => `L${axis.x((column + 0.5) * timeline.step)} ${y(cores)}`)
    .join("");
  const curve = `M${axis.left} ${y(busy[0])}${points}H${axis.right}`;
  const level = (kind, cores) => [
    svg("path", { class: kind, d: `M${axis.left} ${y(cores)}H${axis.right}` }),
    axis.label(y(cores), number(cores)),
  ];
  return axis.chart(
    `${number(mean)} cores busy on average, and ${number(peak)} at most`,
    FLOOR,
    level("rule", 0),
    level(timeline.capacity ? "limit" : "rule", most),
    svg("path", { class: "area", d: `${curve}V${FLOOR}H${axis.left}z` }),
    svg("path", { class: "curve", d: curve }),
  );
}
