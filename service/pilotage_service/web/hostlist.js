// Idsets (0-3,7) and hostlists (node[01-04],gpu7).

const MOST_HOSTS = 2 ** 20;

/** The first of each run, as text, since a hostlist pads with zeros, and the run's length. */
const runsOf = (text) =>
  text
    .split(",")
    .filter(Boolean)
    .map((run) => {
      const [, first, last = first] = run.match(/^ *(\d+)(?:-(\d+))? *$/) ?? [];
      const length = first ? Number(BigInt(last) - BigInt(first)) + 1 : 0;
      if (length < 1) throw new Error(`“${run}” is neither a number nor a range`);
      return [first, length];
    });

const lengthOf = (runs) => runs.reduce((count, [, length]) => count + length, 0);

export const idCount = (idset = "") => lengthOf(runsOf(idset));

export function ids(idset) {
  const runs = runsOf(idset);
  if (lengthOf(runs) > MOST_HOSTS) throw new Error("that is too many ranks");
  const all = [];
  for (const [first, length] of runs) {
    for (let offset = 0; offset < length; offset++) all.push(Number(first) + offset);
  }
  return all;
}

export const isIdset = (targets) => /^[\d,\- [\]]*$/.test(targets);

export function patterns(hostlist) {
  const found = hostlist.match(/(?:[^[\],]|\[[^[\]]*\])+|[[\]]/g) ?? [];
  if (found.includes("[") || found.includes("]")) throw new Error("a bracket has no partner");
  return found.map((pattern) => pattern.trim()).filter(Boolean);
}

export function expand(pattern) {
  return pattern.split(/\[(.*?)\]/).reduce(
    (heads, part, index) => {
      if (index % 2 === 0) return heads.map((head) => head + part);
      const runs = runsOf(part);
      if (heads.length * lengthOf(runs) > MOST_HOSTS) throw new Error("that is too many hosts");
      const numbers = runs.flatMap(([first, length]) =>
        Array.from({ length }, (_, offset) =>
          `${BigInt(first) + BigInt(offset)}`.padStart(first.length, "0"),
        ),
      );
      return heads.flatMap((head) => numbers.map((number) => head + number));
    },
    [""],
  );
}

/** A host's name before its last number, that number, and the rest. */
export function splitHost(host) {
  const match = /(\d+)(\D*)$/.exec(host);
  return match ? [host.slice(0, match.index), match[1], match[2]] : [host, "", ""];
}

/** A short hostlist of these hosts, in their order. */
export function fold(hosts) {
  const groups = Map.groupBy(
    [...new Set(hosts)].map(splitHost),
    ([head, digits, tail]) => `${head} ${!digits} ${tail}`,
  );
  return [...groups.values()]
    .map((group) => {
      if (group.length === 1) return group[0].join("");
      const runs = [];
      for (const [, digits] of group) {
        const run = runs.at(-1);
        if (run && digits === `${BigInt(run.at(-1)) + 1n}`.padStart(run[0].length, "0")) run[1] = digits;
        else runs.push([digits]);
      }
      return `${group[0][0]}[${runs.map((run) => run.join("-"))}]${group[0][2]}`;
    })
    .join(",");
}
