// One workload: its progress, its timeline, why units wait, and its failures.

import { get, hasRole, post, request, session } from "./api.js";
import { h, show } from "./dom.js";
import { Feed } from "./feed.js";
import { now } from "./live.js";
import { PagedFeed } from "./paging.js";
import { button, note } from "./parts.js";
import {
  causesCard,
  chartCards,
  failuresCard,
  figures,
  heading,
  outputBox,
  progressCard,
  slowestCard,
  titleOf,
} from "./workload-cards.js";
import { retry, workloadButtons } from "./workload-verbs.js";

const WAITING = ["waiting", "ready"];
const TAIL_BYTES = 8192;

export function workloadPage(root, signal, id) {
  const path = `workloads/${id}`;
  const [top, charts, rest] = ["stack", "stack", "pair"].map((name) =>
    root.appendChild(h("div", { class: name })),
  );
  const outputs = new Map(); // by unit and attempt
  const info = new Feed(signal, () => get(path), onInfo);
  const timeline = new Feed(signal, () => get(`${path}/timeline`), drawCharts);
  const causes = new Feed(signal, () => post(`${path}/explain`, { states: WAITING }), draw);
  const failed = new PagedFeed(signal, `${path}/units`, { state: "failed", limit: 10 }, draw);
  const isMine = () => hasRole() || (hasRole("user") && info.value.owner === session().name);
  let [seen, isUrgent] = [{}, true];

  function onInfo() {
    if (info.value && isMine()) {
      const { state, ended } = info.value;
      const hasEnded = state !== "active" && seen.state === "active";
      const hasChanged = state === "active" || ended !== seen.ended;
      for (const feed of [failed, causes, timeline]) {
        if (isUrgent || hasEnded) feed.reload();
        else if (hasChanged) feed.refresh();
      }
      [seen, isUrgent] = [info.value, false];
    }
    draw();
  }

  function onChange() {
    isUrgent = true;
    info.reload();
    failed.filter();
  }

  function unfolded(unit) {
    const key = `${unit.number}.${unit.attempts}`;
    const load = async () => {
      outputs.set(key, await readOutput(path, unit).catch((error) => () => note(error.message)));
      draw();
    };
    const again = button("Retry this unit", () => retry(id, { numbers: `${unit.number}` }, onChange));
    return [
      { ontoggle: (event) => event.target.open && load() },
      outputs.get(key)?.() ?? note("Loading…"),
      h("div", {}, again),
    ];
  }

  function draw() {
    if (!info.value || info.error?.status === 404) {
      root.replaceChildren(top);
      return show(top, h("p", { class: "card problem", role: "alert" }, info.error?.message));
    }
    document.title = `${titleOf(info.value)} · Pilotage`;
    show(
      top,
      heading(info.value, isMine() && workloadButtons(info.value, onChange)),
      figures(info.value, timeline.value, now()),
      progressCard(info.value),
      !isMine() && note("Only its owner and admins see its units."),
      causes.value && causesCard("Why units wait", causes.value.causes),
    );
    show(
      rest,
      failed.value &&
        failuresCard(failed.value.units, info.value.counts.failed, unfolded, failed.pageButtons()),
      timeline.value && slowestCard(timeline.value),
    );
    if (!charts.isConnected) root.append(charts, rest);
  }

  function drawCharts() {
    if (timeline.value) show(charts, chartCards(timeline.value, root.clientWidth));
    draw();
  }

  addEventListener("resize", () => timeline.value && drawCharts(), { signal });
  info.reload();
  return () => info.refresh();
}

/** Gives a function that draws the end of what the unit wrote. */
async function readOutput(path, { name }) {
  const read = async (stream) => {
    const response = await request("GET", `${path}/units/${encodeURIComponent(name)}/${stream}`, {
      query: { tail: TAIL_BYTES },
    });
    return [stream, await response.text()];
  };
  const written = (await Promise.all(["stderr", "stdout"].map(read))).filter(([, text]) => text);
  return () =>
    written.length ? written.map(([stream, text]) => [h("h3", {}, stream), outputBox(text)]) : outputBox("");
}
