// Pilots, with the time that each has left or the reason that it failed, and their sites.

import { get } from "./api.js";
import { h, show } from "./dom.js";
import { Feed } from "./feed.js";
import { counted, duration } from "./format.js";
import { now } from "./live.js";
import { PagedFeed } from "./paging.js";
import { ago, badge, card, note, table } from "./parts.js";
import { outputBox } from "./workload-cards.js";

export function pilotsPage(root, signal) {
  const pilots = new PagedFeed(signal, "pilots", { limit: 25 }, draw);
  const sites = new Feed(signal, () => get("sites"), draw);

  function draw() {
    const headings = ["Pilot", "Site", "State", "Size", "Time left", "Owner", "Requested", "Reason"];
    const rows = pilots.value?.pilots.map(pilotRow);
    show(
      root,
      rows &&
        card(
          "Pilots",
          pilots.stateButtons(["active", "queued", "failed"]),
          rows.length
            ? table(headings, rows)
            : note("There are none. ", h("code", {}, "pilotage pilot start"), " requests one."),
          pilots.pageButtons(),
        ),
      sites.value?.sites.length > 0 &&
        card("Sites", null, table(["Site", "Launcher", "State", "Paused"], sites.value.sites.map(siteRow))),
    );
  }

  return () => {
    pilots.refresh();
    sites.refresh();
  };
}

export function timeLeft({ state, expires, walltime }) {
  if (state !== "active" || !expires) return null;
  const left = Math.max(0, expires - now());
  return h(
    "div",
    { class: "stack tight" },
    h(
      "div",
      { class: "bar", "aria-hidden": "true" },
      h("span", { class: "active", style: `width: ${(100 * left) / walltime}%` }),
    ),
    h("span", { class: "faint small" }, `${duration(Math.round(left))} left of ${duration(walltime)}`),
  );
}

const pilotRow = (pilot) => [
  [`${pilot.id}`, pilot.job && h("div", { class: "faint small" }, `job ${pilot.job}`)],
  pilot.site,
  badge(pilot.state),
  `${pilot.nodes} × ${counted(pilot.cores, "core")}${pilot.gpus ? `, ${counted(pilot.gpus, "GPU")}` : ""}`,
  timeLeft(pilot),
  pilot.owner,
  ago(pilot.requested, now()),
  h(
    "div",
    { class: "stack tight" },
    pilot.reason,
    pilot.stderr && !pilot.reason?.includes(pilot.stderr.trim()) && outputBox(pilot.stderr),
  ),
];

const siteRow = ({ name, launcher, connected, paused }) => [
  name,
  launcher,
  connected ? badge("up", "connected") : badge("offline", "not connected"),
  paused ?? "no",
];
