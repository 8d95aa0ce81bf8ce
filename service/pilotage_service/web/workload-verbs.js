// The buttons that cancel and retry a workload's units, and save its report.

import { post, request } from "./api.js";
import { ask, toast } from "./dialog.js";
import { h } from "./dom.js";
import { counted } from "./format.js";
import { button, note } from "./parts.js";
import { titleOf } from "./workload-cards.js";

export function workloadButtons(info, onChange) {
  const unfinished = (info.counts.failed ?? 0) + (info.counts.canceled ?? 0);
  const cancel = () =>
    ask(
      `Cancel ${titleOf(info)}`,
      note("Running units are stopped, and no more start. Retry runs them again."),
      "Cancel the units",
      async () => {
        const { units } = await post(`workloads/${info.id}/cancel`, {});
        onChange();
        return `Canceled ${counted(units, "unit")}.`;
      },
    );
  return [
    button("Save report", () => saveReport(info.id).catch(tellRefusal)),
    button(
      unfinished ? `Retry ${counted(unfinished, "unit")}` : "Retry",
      () => retry(info.id, {}, onChange),
      { disabled: !unfinished },
    ),
    button("Cancel", cancel, { disabled: info.state !== "active" }),
  ];
}

export const retry = (id, selection, onChange) =>
  post(`workloads/${id}/retry`, selection).then(({ units }) => {
    toast(`Retrying ${counted(units, "unit")}.`);
    onChange();
  }, tellRefusal);

async function saveReport(id) {
  const href = URL.createObjectURL(await (await request("GET", `workloads/${id}/report`)).blob());
  h("a", { href, download: `workload-${id}.html` }).click();
  URL.revokeObjectURL(href);
}

const tellRefusal = (error) => toast(`Not done: ${error.message}`);
