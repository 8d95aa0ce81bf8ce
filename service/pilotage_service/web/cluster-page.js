// The first page: the cluster at a glance.

import { get } from "./api.js";
import { historyCard, outOfServiceCard, pilotsCard, totals, workloadsCard } from "./cluster-cards.js";
import { Cluster } from "./cluster.js";
import { h, show } from "./dom.js";
import { Feed } from "./feed.js";
import { overview } from "./live.js";
import { MapCard } from "./map-card.js";
import { loadNode, selectionCard } from "./node-card.js";

const NOT_UP = ["draining", "drained", "offline", "excluded"];

export function clusterPage(root, signal) {
  const cluster = new Cluster();
  const map = new MapCard(cluster, select, signal);
  const [tiles, side, below] = ["tiles", "stack", "pair"].map((name) => h("div", { class: name }));
  root.append(tiles, h("div", { class: "split" }, map.element, side), below);

  let selected = [];
  const feed = (load) => new Feed(signal, load, drawCards);
  const ofOneNode = (load) => feed(async () => selected.length === 1 && load(selected[0]));
  const summary = feed(() => get("nodes/summary", { state: NOT_UP }));
  const history = feed(() => get("history", { limit: 6 }));
  const workloads = feed(() => get("workloads", { state: "active", limit: 5 }));
  const pilots = feed(() => get("pilots", { limit: 3 }));
  const node = ofOneNode(loadNode);
  const nodeHistory = ofOneNode(async ({ rank }) => ({
    rank,
    ...(await get("history", { targets: rank, limit: 20 })),
  }));

  function select(nodes, options) {
    cluster.select(nodes, options);
    selected = cluster.selected;
    reload(node, nodeHistory);
    map.draw();
    drawCards();
  }

  function chooseState(state) {
    map.state = state;
    map.draw();
    drawCards();
  }

  function pick(ranks) {
    select(cluster.at(ranks));
    side.scrollIntoView({ block: "nearest" });
  }

  function drawCards() {
    if (!overview.states) return;
    const actions = {
      onClear: () => select([]),
      onChange: () => reload(summary, history, node, nodeHistory),
    };
    show(tiles, totals(map.state, chooseState));
    show(
      side,
      selected.length
        ? selectionCard(selected, node.value, nodeHistory.value, actions)
        : [
            workloads.value && workloadsCard(workloads.value.workloads),
            pilots.value && pilotsCard(pilots.value.pilots),
          ],
    );
    show(
      below,
      summary.value && outOfServiceCard(summary.value.groups, pick),
      history.value && historyCard(history.value.history),
    );
  }

  let active = "";
  return (message) => {
    cluster.apply(message, overview);
    if (message.resources) {
      selected = cluster.selected;
      map.arrange();
    } else if (message.states || message.load) map.draw();
    if (message.states || "history" in message)
      [summary, history, nodeHistory].forEach((each) => each.refresh());
    if (message.pilots) pilots.refresh();
    // The stream has their counts, so the list is asked for only when one comes or goes.
    if (active !== (active = activeIn(overview.workloads)) || !workloads.value || message.type === "snapshot")
      workloads.refresh();
    node.refresh();
    drawCards();
  };
}

const reload = (...feeds) => feeds.forEach((feed) => feed.reload());

function activeIn(workloads) {
  const isActive = (counts) =>
    Object.keys(counts).some((state) => !["done", "failed", "canceled"].includes(state));
  return Object.entries(workloads)
    .map(([id, counts]) => `${id} ${isActive(counts)}`)
    .join();
}
