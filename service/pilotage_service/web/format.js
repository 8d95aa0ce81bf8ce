// Numbers and times, as people read them.

const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const PERIODS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
];

export const number = (value) => NUMBER.format(value < 100 ? value : Math.round(value));

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const sum = (values) => values.reduce((total, value) => total + value, 0);

export const percent = (part, whole) => `${whole ? Math.floor((100 * part) / whole) : 0}%`;

export const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

export function duration(seconds) {
  if (seconds < 0.9995)
    return seconds > 0 ? `${Number((seconds * 1000).toPrecision(seconds < 0.1 ? 2 : 3))} ms` : "0 s";
  if (seconds < 10) return `${number(seconds)} s`;
  const whole = Math.round(seconds);
  const index = PERIODS.findIndex(([size]) => whole >= size);
  const [[size, name], [smaller, smallerName] = [size]] = PERIODS.slice(index);
  const rest = Math.floor((whole % size) / smaller);
  return `${Math.floor(whole / size)} ${name}${rest ? ` ${rest} ${smallerName}` : ""}`;
}

/** In local time, as the command line writes it. */
export function moment(time) {
  const offset = new Date(time * 1000).getTimezoneOffset() * 60;
  return new Date((time - offset) * 1000).toISOString().slice(0, 19).replace("T", " ");
}
