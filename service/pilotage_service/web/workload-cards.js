// The cards about one workload that its page and its report share.

import { h } from "./dom.js";
import { counted, duration, moment, number, percent, sum } from "./format.js";
import { badge, card, note, progress, stateName, statesIn, table, tile } from "./parts.js";
import { drawTimeline } from "./timeline.js";
import { drawUtilisation, usageOf } from "./utilisation.js";

const CARD_MARGINS = 34;

export const titleOf = ({ id, name }) => name || `Workload ${id}`;

export const sizeOf = (counts) => sum(Object.values(counts));

export const heading = (info, ...controls) =>
  h(
    "div",
    { class: "row" },
    h(
      "div",
      { class: "grow" },
      h("div", { class: "row" }, h("h1", {}, titleOf(info)), badge(info.state)),
      note(`Workload ${info.id}, submitted by ${info.owner} at ${moment(info.submitted)}`),
    ),
    controls,
  );

export const progressCard = ({ counts, reason, state }) =>
  h(
    "section",
    { class: "card stack tall", "aria-label": "Progress" },
    progress(counts),
    h(
      "div",
      { class: "row" },
      statesIn(counts).map((name) => badge(name, `${number(counts[name])} ${stateName(name)}`)),
    ),
    state === "active" && reason && note(reason),
  );

export function figures({ counts, submitted, ended }, timeline, now) {
  const usage = timeline?.lanes.length ? usageOf(timeline) : null;
  const coreTime = ({ coreSeconds }) =>
    coreSeconds < 36000 ? duration(coreSeconds) : `${number(Math.round(coreSeconds / 3600))} h`;
  return h(
    "div",
    { class: "tiles" },
    tile("Done", percent(counts.done ?? 0, sizeOf(counts)), `of ${counted(sizeOf(counts), "unit")}`),
    tile(ended ? "Took" : "Elapsed", duration((ended ?? now) - submitted), "from its submission"),
    usage && [
      tile("Core time", coreTime(usage), `in ${counted(timeline.attempts, "attempt")}`),
      tile("Busy cores", number(usage.mean), `on average; ${number(usage.peak)} at most`),
      timeline.capacity &&
        tile("Utilisation", percent(usage.mean, timeline.capacity), `of ${counted(timeline.hosts, "node")}`),
    ],
  );
}

export function chartCards(timeline, width) {
  if (!timeline.lanes.length) return card("Timeline", null, note("No unit has run yet."));
  const { chart, keys } = drawTimeline(timeline, width - CARD_MARGINS);
  const since = h("span", { class: "key" }, `busy cores, from ${moment(timeline.start)}`);
  return [
    card("Timeline", keys, chart),
    card("Utilisation", since, drawUtilisation(timeline, width - CARD_MARGINS)),
  ];
}

export function causesCard(title, causes) {
  const row = ({ state, count, reason, examples, details }) => [
    badge(state),
    number(count),
    [reason, details.map((detail) => h("div", { class: "faint small" }, detail))],
    examples.join(", ") + (count > examples.length ? ", …" : ""),
  ];
  return (
    causes.length > 0 && card(title, null, table(["State", ">Units", "Reason", "Such as"], causes.map(row)))
  );
}

export function slowestCard({ slowest }) {
  const row = (span) => [span.name, span.host, badge(span.outcome), duration(span.ended - span.started)];
  return (
    slowest.length > 0 &&
    card("Slowest units", null, table(["Unit", "Node", "Outcome", ">Time"], slowest.map(row)))
  );
}

/** `unfolded(unit)` gives the props and the content of what opens under a unit. */
export function failuresCard(units, count, unfolded, ...footer) {
  const entry = (unit) => {
    const [props, ...content] = unfolded(unit);
    const where = `${unit.host ? `on ${unit.host}, ` : ""}${counted(unit.attempts, "attempt")}`;
    return h(
      "details",
      { "data-key": `${unit.number}.${unit.attempts}`, ...props },
      h(
        "summary",
        {},
        h("b", {}, unit.name),
        " ",
        h("span", { class: "problem" }, unit.reason),
        " ",
        h("span", { class: "faint" }, where),
      ),
      h("div", { class: "stack tight" }, content),
    );
  };
  const shown =
    units.length < count && h("span", { class: "key" }, `${number(units.length)} of ${number(count)}`);
  return units.length > 0 && card("Failed units", shown, h("div", {}, units.map(entry)), footer);
}

/** Without the escapes that colour a terminal. */
export const outputBox = (text) =>
  text ? h("pre", { tabindex: 0 }, text.replace(/\x1b\[[0-9;]*[A-Za-z]/g, "")) : note("No output.");
