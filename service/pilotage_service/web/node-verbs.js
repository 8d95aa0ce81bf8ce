// The buttons that drain, undrain, exclude and include nodes.

import { hasRole, post } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { clipped, counted } from "./format.js";
import { fold, idCount, isIdset } from "./hostlist.js";
import { button, note } from "./parts.js";

const VERBS = {
  Drain: {
    roles: ["monitor"],
    past: "Drained",
    effect: "Nothing more starts there, and running units finish.",
  },
  Undrain: {
    roles: ["monitor"],
    past: "Released",
    effect: "This releases your own hold. A node is up again once it has none.",
  },
  Exclude: {
    roles: [],
    past: "Excluded",
    effect: "They no longer count towards what can ever run. Running units finish.",
  },
  Include: { roles: [], past: "Included", effect: "They count again. Their holds stay." },
};

export const hostsOf = (nodes) => fold(nodes.map((node) => node.host));

/** By name, since ranks can change; but names that are all digits would be read as ranks. */
export const targetsOf = (nodes) =>
  isIdset(hostsOf(nodes)) ? nodes.map((node) => node.rank).join() : hostsOf(nodes);

export function verbButtons(nodes, onDone) {
  const allowed = Object.keys(VERBS).filter((verb) => hasRole(...VERBS[verb].roles));
  return (
    allowed.length > 0 &&
    h(
      "div",
      { class: "row verbs" },
      allowed.map((verb) => button(verb, () => confirmVerb(verb, nodes, onDone))),
    )
  );
}

function confirmVerb(verb, nodes, onDone) {
  const field =
    verb === "Undrain"
      ? hasRole() &&
        h(
          "label",
          { class: "row" },
          h("input", { type: "checkbox", name: "all" }),
          "Release everyone's holds",
        )
      : h(
          "label",
          { class: "field" },
          "Reason",
          h("input", { name: "reason", maxlength: 4096, autocomplete: "off" }),
        );
  const body = [h("code", {}, clipped(hostsOf(nodes), 300)), note(VERBS[verb].effect), field];
  ask(`${verb} ${counted(nodes.length, "node")}`, body, verb, async ({ reason, all }) => {
    const reply = await post(`nodes/${verb.toLowerCase()}`, {
      targets: targetsOf(nodes),
      reason,
      all: all && true,
    });
    onDone();
    const changed = reply.changed
      ? `${VERBS[verb].past} ${counted(idCount(reply.changed), "node")}.`
      : "Nothing changed.";
    return reply.held ? `${changed} Others still hold ${counted(idCount(reply.held), "node")}.` : changed;
  });
}
