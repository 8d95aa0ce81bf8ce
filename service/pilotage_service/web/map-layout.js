// Where each node goes on the map: in blocks by name, as racks are, with cells as large as fit.

import { splitHost } from "./hostlist.js";

export const LABEL_HEIGHT = 17;
const [LARGEST_PITCH, SMALLEST_PITCH] = [40, 4];
const [GOOD_HEIGHT, GAP, LEAST_WIDTH] = [540, 12, 60];

/** Gives `{pitch, height, blocks, cells}`. A cell is `{node, x, y}`. */
export function layOut(nodes, width) {
  const groups = groupsOf(nodes);
  let layout;
  for (let pitch = LARGEST_PITCH; pitch >= SMALLEST_PITCH; pitch--) {
    const [wide, tall] = [Math.ceil, Math.floor].map((rounded) => flow(groups, pitch, width, rounded));
    layout = tall.height < wide.height ? tall : wide;
    if (layout.height <= GOOD_HEIGHT * (pitch <= 7 ? 1.3 : 1)) break;
  }
  spread(layout.blocks, width);
  const cells = layout.blocks.flatMap(({ members, columns, x, y }) =>
    members.map((node, index) => ({
      node,
      x: x + (index % columns) * layout.pitch,
      y: y + LABEL_HEIGHT + Math.floor(index / columns) * layout.pitch,
    })),
  );
  return { ...layout, cells };
}

function groupsOf(nodes) {
  const byName = [...Map.groupBy(nodes, (node) => splitHost(node.host)[0]).values()];
  const families = byName.length <= Math.max(12, Math.min(nodes.length / 8, 128)) ? byName : [nodes];
  const most = nodes.length <= 1024 ? 64 : nodes.length <= 4096 ? 128 : 512 * Math.ceil(nodes.length / 65536);
  return families.flatMap((family) =>
    Array.from({ length: Math.ceil(family.length / most) }, (_, part) => {
      const members = family.slice(part * most, (part + 1) * most);
      const isWhole = families === byName && members.length === family.length && members.length > 1;
      // The letter between a rack's number and its nodes' says nothing about the rack.
      const rack = splitHost(members[0].host)[0].replace(/(?<=\d)[a-z]$|[-_.]$/, "");
      return { members, label: (isWhole && rack) || members[0].host };
    }),
  );
}

/** A block's width is a power of two: that of a square, `rounded`. */
function flow(groups, pitch, width, rounded) {
  let [x, y, height] = [0, 0, 0];
  const blocks = groups.map(({ members, label }) => {
    const square = 2 ** rounded(Math.log2(Math.sqrt(members.length)));
    const columns = Math.max(1, Math.min(Math.max(square, 8), members.length, Math.floor(width / pitch)));
    const blockWidth = Math.max(columns * pitch, LEAST_WIDTH, Math.min(7 * label.length, 130));
    if (x > 0 && x + blockWidth > width) [x, y] = [0, height + GAP / 2];
    const block = { members, label, columns, x, y, width: blockWidth };
    x += blockWidth + GAP;
    height = Math.max(height, y + LABEL_HEIGHT + Math.ceil(members.length / columns) * pitch);
    return block;
  });
  return { pitch, height, blocks };
}

/** Widens the gaps, by the same amount in every line, until the fullest line reaches the edge. */
function spread(blocks, width) {
  const lines = [...Map.groupBy(blocks, (block) => block.y).values()];
  const slack = Math.min(
    3 * GAP,
    ...lines.map((line) => (width - line.at(-1).x - line.at(-1).width) / Math.max(line.length - 1, 1)),
  );
  for (const line of lines) line.forEach((block, index) => (block.x += Math.floor(index * slack)));
}
