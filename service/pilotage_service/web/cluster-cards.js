// The cards around the map: totals, what is out of service and why, and what is going on.

import { h } from "./dom.js";
import { clipped, counted, number, percent, sum } from "./format.js";
import { idCount } from "./hostlist.js";
import { now, overview } from "./live.js";
import { ago, badge, button, card, note, progress, table, tile } from "./parts.js";
import { timeLeft } from "./pilots-page.js";
import { sizeOf, titleOf } from "./workload-cards.js";

const MOST_GROUPS = 12;
const MEANINGS = {
  draining: "held, not yet empty",
  drained: "held, and empty",
  offline: "not answering",
  excluded: "not counted on",
};

export function totals(chosen, choose) {
  const { states, load } = overview;
  const all = sum(Object.values(states).map(idCount));
  const stateTile = (state) => {
    const count = idCount(states[state]);
    const props = {
      type: "button",
      "aria-pressed": `${state === chosen}`,
      onclick: () => choose(state === chosen ? null : state),
    };
    return tile(
      badge(state),
      number(count),
      MEANINGS[state] ?? `of ${counted(all, "node")}`,
      "button",
      props,
    );
  };
  return [
    ["up", "draining", "drained", "offline", "excluded"].map(stateTile),
    tile(
      "Cores in use",
      percent(load.busy_cores, load.cores),
      load.cores ? `${number(load.busy_cores)} of ${number(load.cores)}` : "no agent is online",
    ),
  ];
}

export function outOfServiceCard(groups, onPick) {
  const row = ({ state, hosts, ranks, node_count, reasons }) => [
    badge(state),
    button(clipped(hosts, 48), () => onPick(ranks), { class: "link" }),
    reasons.map((reason) => h("div", {}, clipped(reason, 200))),
    number(node_count),
  ];
  const shown = groups.toSorted((one, other) => other.node_count - one.node_count).slice(0, MOST_GROUPS);
  return card(
    "Out of service",
    null,
    groups.length ? table(["State", "Hosts", "Reason", ">Nodes"], shown.map(row)) : note("Every node is up."),
    groups.length > MOST_GROUPS && note(`And ${counted(groups.length - MOST_GROUPS, "smaller group")}.`),
  );
}

export function historyCard(history) {
  const row = ({ time, actor, action, hosts, reason, detail }) => [
    ago(time, now()),
    actor,
    [`${action} ${clipped(hosts || detail, 48)} `, h("span", { class: "faint" }, clipped(reason, 200))],
  ];
  return card("Recent changes", null, table(["When", "Who", "What"], history.map(row)));
}

export function workloadsCard(workloads) {
  const entry = (info) => {
    const counts = overview.workloads[info.id] ?? info.counts;
    return h(
      "div",
      { class: "stack tight" },
      h(
        "div",
        { class: "row" },
        h("a", { class: "grow", href: `#/workloads/${info.id}` }, clipped(titleOf(info), 60)),
        h("span", { class: "faint small" }, `${number(counts.done ?? 0)} of ${number(sizeOf(counts))}`),
      ),
      progress(counts),
      h(
        "div",
        { class: "row small" },
        h("span", { class: "faint grow" }, info.owner),
        ["failed", "running"].map(
          (state) => state in counts && badge(state, `${number(counts[state])} ${state}`),
        ),
      ),
    );
  };
  return card(
    "Active workloads",
    h("a", { href: "#/workloads" }, "All"),
    workloads.length ? workloads.map(entry) : note("None."),
  );
}

export function pilotsCard(pilots) {
  const entry = (pilot) =>
    h(
      "div",
      { class: "stack tight" },
      h(
        "div",
        { class: "row" },
        h("span", { class: "grow" }, `${pilot.site}, ${counted(pilot.nodes, "node")}`),
        badge(pilot.state),
      ),
      timeLeft(pilot) || (pilot.reason && h("span", { class: "faint small" }, clipped(pilot.reason, 120))),
    );
  return pilots.length > 0 && card("Newest pilots", h("a", { href: "#/pilots" }, "All"), pilots.map(entry));
}
