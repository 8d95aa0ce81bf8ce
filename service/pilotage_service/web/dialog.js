// Asking before a change, and saying what came of it.

import { h, show } from "./dom.js";
import { button } from "./parts.js";

const TOAST_MS = 6000;

export function toast(text) {
  const message = h("p", {}, text);
  document.getElementById("toast").replaceChildren(message);
  setTimeout(() => message.remove(), TOAST_MS);
}

/** `act` gets the form's values, and gives the words for what it did. After a refusal the dialog stays. */
export function ask(title, body, verb, act) {
  const problem = h("p", { class: "problem", role: "alert" });
  const confirm = h("button", { class: "primary" }, verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      toast(await act(Object.fromEntries(new FormData(event.target))));
      dialog.close();
    } catch (error) {
      show(problem, error.message);
      confirm.disabled = false;
    }
  };
  const dialog = h(
    "dialog",
    { class: "card", "aria-label": title, onclose: () => dialog.remove() },
    h(
      "form",
      { class: "stack", onsubmit },
      h("h2", {}, title),
      body,
      problem,
      h(
        "div",
        { class: "row end" },
        button("Back", () => dialog.close()),
        confirm,
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}
