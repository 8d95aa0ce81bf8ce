// Pointing at and selecting nodes on the map, by pointer and by keyboard.

import { h } from "./dom.js";
import { LABEL_HEIGHT } from "./map-layout.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** `select(nodes, {keep, value})` changes the selection, and `point(node)` says which node is pointed at. */
export function listenToMap(map, select, point) {
  listenToPointer(map, select, point);
  listenToKeys(map, select, point);
}

function listenToPointer(map, select, point) {
  const band = map.element.appendChild(h("div", { class: "band", hidden: true }));
  const spot = (event) => ({ x: event.offsetX, y: event.offsetY });
  let from = null;
  map.canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    from = spot(event);
    map.canvas.setPointerCapture(event.pointerId);
  };
  map.canvas.onpointermove = (event) => {
    point(within(map.layout, boxOf(spot(event)))[0]);
    band.hidden = !from;
    if (from) place(band, boxOf(from, spot(event)));
  };
  map.canvas.onpointerleave = () => point(null);
  map.canvas.onlostpointercapture = () => ([from, band.hidden] = [null, true]);
  map.canvas.onpointerup = (event) => {
    if (!from) return;
    const keep = event.shiftKey || event.ctrlKey || event.metaKey;
    const touched = within(map.layout, boxOf(from, spot(event)));
    const nodes = touched.length ? touched : (labelAt(map.layout, from)?.members ?? []);
    select(nodes, { keep, value: !(keep && nodes.every((node) => node.isSelected)) });
  };
}

function listenToKeys(map, select, point) {
  const cursor = map.element.appendChild(h("div", { class: "cursor" }));
  let current = null;
  const here = () => map.layout.cells.find((cell) => cell.node === current) ?? map.layout.cells[0];
  const goTo = ({ node, x, y }) => {
    current = node;
    place(cursor, { x, y, width: map.layout.pitch - 1, height: map.layout.pitch - 1 });
    point(node);
  };
  map.canvas.onfocus = () => here() && goTo(here());
  map.canvas.onkeydown = (event) => {
    const [{ cells }, cell] = [map.layout, here()];
    if (!cell) return;
    const next = ARROWS[event.key]
      ? neighbour(cells, cell, ARROWS[event.key])
      : { Home: cells[0], End: cells.at(-1) }[event.key];
    if (next) {
      goTo(next);
      cursor.scrollIntoView({ block: "nearest" });
      if (event.shiftKey) select([cell.node, next.node], { keep: true });
    } else if (event.key === " ") select([cell.node], { keep: true, value: !cell.node.isSelected });
    else if (event.key === "Enter") select([cell.node]);
    else return;
    event.preventDefault();
  };
}

/** The nearest cell in that direction, preferring one in line. */
function neighbour(cells, from, [across, down]) {
  let [best, least] = [from, Infinity];
  for (const cell of cells) {
    const [x, y] = [cell.x - from.x, cell.y - from.y];
    const [ahead, aside] = [x * across + y * down, Math.abs(x * down + y * across)];
    if (ahead > 0 && ahead + 4 * aside < least) [best, least] = [cell, ahead + 4 * aside];
  }
  return best;
}

const boxOf = (one, other = one) => ({
  x: Math.min(one.x, other.x),
  y: Math.min(one.y, other.y),
  width: Math.abs(one.x - other.x),
  height: Math.abs(one.y - other.y),
});

const within = ({ cells, pitch }, box) =>
  cells
    .filter(
      ({ x, y }) =>
        x + pitch > box.x && x <= box.x + box.width && y + pitch > box.y && y <= box.y + box.height,
    )
    .map((cell) => cell.node);

const labelAt = ({ blocks }, { x, y }) =>
  blocks.find(
    (block) => x >= block.x && x < block.x + block.width && y >= block.y && y < block.y + LABEL_HEIGHT,
  );

function place(element, { x, y, width, height }) {
  Object.assign(element.style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
}
