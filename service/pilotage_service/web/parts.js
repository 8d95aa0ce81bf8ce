// The small pieces that every page is made of.

import { h } from "./dom.js";
import { duration, moment, number } from "./format.js";

// So that no state is told by its colour alone.
const SYMBOLS = {
  up: "●",
  draining: "◐",
  drained: "‖",
  offline: "✕",
  excluded: "⊘",
  done: "✓",
  failed: "✕",
  canceled: "⊘",
  lost: "?",
  expired: "◷",
  active: "►",
  running: "►",
  staging_in: "↓",
  staging_out: "↑",
  placed: "▻",
  ready: "○",
  waiting: "◌",
  pending: "◌",
  queued: "○",
};
const BAR_ORDER = [
  "done",
  "failed",
  "canceled",
  "staging_out",
  "running",
  "staging_in",
  "placed",
  "ready",
  "waiting",
];

export const stateName = (state) => state.replace("_", " ");

export const badge = (state, text = stateName(state)) =>
  h("span", { class: `badge ${state}` }, h("i", { "aria-hidden": "true" }, SYMBOLS[state]), text);

export const note = (...text) => h("p", { class: "faint" }, text);

export const button = (label, onclick, props = {}) =>
  h("button", { type: "button", onclick, ...props }, label);

export const card = (title, aside, ...body) =>
  h(
    "section",
    { class: "card stack", "aria-label": title, "data-key": title },
    h("div", { class: "row" }, h("h2", { class: "grow" }, title), aside),
    body,
  );

export const tile = (label, value, detail, tag = "div", props = {}) =>
  h(
    tag,
    { class: "tile", ...props },
    h("span", { class: "faint" }, label),
    h("strong", {}, value),
    h("span", { class: "faint small" }, detail),
  );

export const ago = (time, now) =>
  h(
    "time",
    { title: moment(time) },
    now - time < 60 ? "just now" : `${duration(now - time - ((now - time) % 60))} ago`,
  );

/** A heading that starts with ">" is of a column that aligns right. */
export function table(headings, rows) {
  const align = (column) => ({ class: headings[column].startsWith(">") && "number" });
  return h(
    "div",
    { class: "scroll" },
    h(
      "table",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          headings.map((text, column) => h("th", align(column), text.replace(">", ""))),
        ),
      ),
      h(
        "tbody",
        {},
        rows.map((cells) =>
          h(
            "tr",
            {},
            cells.map((cell, column) => h("td", align(column), cell)),
          ),
        ),
      ),
    ),
  );
}

export const statesIn = (counts) => BAR_ORDER.filter((state) => counts[state]);

export function progress(counts) {
  const label = statesIn(counts)
    .map((state) => `${number(counts[state])} ${stateName(state)}`)
    .join(", ");
  return h(
    "div",
    { class: "bar", role: "img", "aria-label": label || "no units", title: label },
    statesIn(counts).map((state) => h("span", { class: state, style: `flex: ${counts[state]}` })),
  );
}
