// Draws a report from the data in its page.

import { h, show } from "./dom.js";
import { moment } from "./format.js";
import { note } from "./parts.js";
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

const report = JSON.parse(document.getElementById("report").textContent);
const sheet = document.querySelector("main").appendChild(h("div", { class: "stack" }));

function drawReport() {
  const { info, timeline, causes, failed, outputs, made } = report;
  document.title = `${titleOf(info)} · Pilotage report`;
  show(
    sheet,
    heading(info),
    figures(info, timeline, made),
    progressCard(info),
    chartCards(timeline, sheet.clientWidth),
    h(
      "div",
      { class: "pair" },
      slowestCard(timeline),
      causesCard(
        "Units that are not done",
        causes.filter((cause) => cause.reason),
      ),
    ),
    failuresCard(failed, info.counts.failed, (unit) => [
      { open: failed.indexOf(unit) < 5 },
      outputBox(outputs[unit.number]),
    ]),
    note(`Written by Pilotage at ${moment(made)}.`),
  );
}

sheet.append(note("Drawing…"));
drawReport();
addEventListener("resize", drawReport);
