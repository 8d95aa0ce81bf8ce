// The page for whoever has no session.

import { logIn } from "./api.js";
import { h, show } from "./dom.js";

export function loginPage(why, onDone) {
  const problem = h("p", { class: "problem", role: "alert" }, why);
  const token = h("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    pattern: "\\s*[!-~]+\\s*",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    logIn(token.value.trim()).then(onDone, (error) => show(problem, error.message));
  };
  return h(
    "form",
    { class: "card stack login", onsubmit },
    h("h1", {}, "Log in"),
    h("p", {}, "Run ", h("code", {}, "pilotage dashboard"), " for a link that logs you in, or give a token."),
    h("label", { class: "field" }, "Token", token),
    problem,
    h("button", { class: "primary" }, "Log in"),
  );
}
