// The list of workloads.

import { h, show } from "./dom.js";
import { clipped, duration, number } from "./format.js";
import { now } from "./live.js";
import { PagedFeed } from "./paging.js";
import { ago, badge, card, note, progress, table } from "./parts.js";
import { sizeOf, titleOf } from "./workload-cards.js";

const HEADINGS = ["Id", "Name", "Owner", "State", "Progress", ">Done", ">Failed", "Submitted", ">Time"];

export function workloadsPage(root, signal) {
  const list = new PagedFeed(signal, "workloads", { limit: 25 }, () => {
    const rows = list.value?.workloads.map(row);
    show(
      root,
      rows &&
        card(
          "Workloads",
          list.stateButtons(["active", "done", "failed", "canceled"]),
          rows.length
            ? table(HEADINGS, rows)
            : note("There are none. ", h("code", {}, "pilotage submit"), " starts one."),
          list.pageButtons(),
        ),
    );
  });
  return () => list.refresh();
}

const row = (info) => [
  `${info.id}`,
  [
    h("a", { href: `#/workloads/${info.id}` }, clipped(titleOf(info), 80)),
    h("div", { class: "faint small" }, clipped(info.reason ?? "", 160)),
  ],
  info.owner,
  badge(info.state),
  progress(info.counts),
  `${number(info.counts.done ?? 0)} of ${number(sizeOf(info.counts))}`,
  info.counts.failed && number(info.counts.failed),
  ago(info.submitted, now()),
  duration((info.ended ?? now()) - info.submitted),
];
