// The card about the selection: for one node, its holds, maintenance windows, units and history.

import { get } from "./api.js";
import { h } from "./dom.js";
import { clipped, counted, duration, moment, number } from "./format.js";
import { idCount } from "./hostlist.js";
import { now } from "./live.js";
import { hostsOf, verbButtons } from "./node-verbs.js";
import { ago, badge, button, card } from "./parts.js";

const MOST_UNITS = 50;

export async function loadNode({ rank }) {
  const [{ nodes }, holds, occupants] = await Promise.all([
    get("nodes", { targets: rank }),
    get("holds", { targets: rank }),
    get("nodes/units", { targets: rank, limit: MOST_UNITS }),
  ]);
  return { ...nodes[0], windows: holds.windows, exclusions: holds.exclusions, occupants };
}

export function selectionCard(nodes, details, history, { onClear, onChange }) {
  const clear = button("✕", onClear, { class: "quiet", "aria-label": "Clear the selection" });
  const verbs = verbButtons(nodes, onChange);
  if (nodes.length === 1) {
    const [{ host, rank, state }] = nodes;
    const past = history?.rank === rank && section("History", history.history.map(pastEntry));
    return card(host, [badge(state), clear], verbs, details?.rank === rank && describe(details), past);
  }
  const states = [...Map.groupBy(nodes, (node) => node.state)];
  return card(
    `${counted(nodes.length, "node")} selected`,
    clear,
    h("code", {}, clipped(hostsOf(nodes), 300)),
    h(
      "div",
      { class: "row" },
      states.map(([state, members]) => badge(state, `${number(members.length)} ${state}`)),
    ),
    verbs,
  );
}

function describe({ rank, cores, gpus, properties, pilot, online, holds, exclusions, windows, occupants }) {
  const facts = {
    Rank: `${rank}, ${online ? "online" : "offline"}`,
    Hardware: counted(idCount(cores), "core") + (gpus ? `, ${counted(idCount(gpus), "GPU")}` : ""),
    Properties: properties.join(", "),
    Pilot: pilot && h("a", { href: "#/pilots" }, `Pilot ${pilot}`),
  };
  const until = (time) => time && [" until ", h("time", {}, moment(time))];
  const hidden = occupants.count - occupants.units.length;
  return [
    h(
      "dl",
      { class: "facts" },
      Object.entries(facts).map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]),
    ),
    section(
      "Excluded",
      exclusions.map((row) => entry(row.reason || "no reason given", row.actor, ", ", ago(row.since, now()))),
    ),
    section(
      "Holds",
      holds.map((hold) =>
        entry(hold.reason || "no reason given", hold.holder, ", ", ago(hold.since, now()), until(hold.until)),
      ),
    ),
    section(
      "Maintenance windows",
      windows.map((row) =>
        entry(
          row.reason || "no reason given",
          `${row.holder}, from `,
          h("time", {}, moment(row.at)),
          until(row.until),
        ),
      ),
    ),
    section("Units", [
      ...occupants.units.map(unitEntry),
      ...(hidden ? [entry(`and ${number(hidden)} more`)] : []),
    ]),
  ];
}

const unitEntry = ({ workload, name, owner, state, cores, started }) =>
  entry(
    h("a", { href: `#/workloads/${workload}` }, name ?? `a unit of workload ${workload}`),
    `${owner}, ${counted(cores, "core")}, `,
    state === "running" && started ? `running for ${duration(Math.round(now() - started))}` : state,
  );

const pastEntry = ({ action, reason, actor, time }) =>
  entry(reason ? `${action}: ${reason}` : action, actor, ", ", ago(time, now()));

const entry = (what, ...detail) => h("li", {}, what, h("div", { class: "faint small" }, detail));

const section = (title, entries) =>
  entries.length > 0 &&
  h("div", { class: "stack tight" }, h("h3", {}, title), h("ul", { class: "entries" }, entries));
