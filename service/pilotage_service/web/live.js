// Follows the overview stream, and takes it up again after any break.

import { request } from "./api.js";

const SILENCE_MS = 8000; // the service speaks at least every 5 s
const RETRY_MS = 1000;

/** The latest value of each key of the stream. */
export const overview = {};

let skew = 0;

/** By the service's clock. */
export const now = () => Date.now() / 1000 + skew;

/** Until `signal` aborts. `onNews` gets each message. */
export async function follow(signal, onNews, onBreak) {
  while (!signal.aborted) {
    const silence = new AbortController();
    let timer = setTimeout(() => silence.abort(), SILENCE_MS);
    try {
      const options = { accept: "application/x-ndjson", signal: AbortSignal.any([signal, silence.signal]) };
      for await (const line of lines(await request("GET", "overview", options))) {
        clearTimeout(timer);
        timer = setTimeout(() => silence.abort(), SILENCE_MS);
        const message = JSON.parse(line);
        skew = message.now - Date.now() / 1000;
        Object.assign(overview, message);
        queueMicrotask(() => onNews(message)); // so that a fault in drawing does not pass for a break
      }
      throw new Error("the stream ended");
    } catch {
      if (!signal.aborted) onBreak();
    }
    clearTimeout(timer);
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const parts = chunk.value.split("\n");
    parts[0] = rest + parts[0];
    rest = parts.pop();
    yield* parts;
  }
}
