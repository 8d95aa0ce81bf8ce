// Shows the OpenAPI schema. Swagger's page would run scripts from elsewhere beside the dashboard's session.

import { h, show } from "./dom.js";
import { card, note } from "./parts.js";

const schema = await (await fetch("openapi.json")).json();

/** A schema with the types that it refers to written out, each once on a path. */
function expanded(part, above = []) {
  if (Array.isArray(part)) return part.map((item) => expanded(item, above));
  if (part === null || typeof part !== "object") return part;
  const name = part.$ref?.split("/").pop();
  if (name) return above.includes(name) ? name : expanded(schema.components.schemas[name], [...above, name]);
  return Object.fromEntries(Object.entries(part).map(([key, value]) => [key, expanded(value, above)]));
}

const folded = (title, part) =>
  part && h("details", {}, h("summary", {}, title), h("pre", {}, JSON.stringify(expanded(part), null, 2)));

const callOf = ({ method, path, description, parameters, requestBody, responses }) =>
  h(
    "div",
    { class: "stack tight" },
    h("h3", {}, h("code", {}, `${method.toUpperCase()} ${path}`)),
    note(description),
    folded("Parameters", parameters),
    folded("Body", requestBody?.content),
    folded("Reply", (responses[200] ?? responses[201])?.content),
  );

const calls = Object.entries(schema.paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, call]) => ({ method, path, ...call })),
);
show(
  document.querySelector("main"),
  h("h1", {}, `Pilotage API ${schema.info.version}`),
  note("The same as one file: ", h("a", { href: "openapi.json" }, "openapi.json")),
  [...Map.groupBy(calls, (call) => call.tags[0])].map(([tag, group]) => card(tag, null, group.map(callOf))),
);
