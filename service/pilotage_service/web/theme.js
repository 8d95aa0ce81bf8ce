// Light or dark: as the system says, until the user chooses.

const STORED = "pilotage-theme";
const system = matchMedia("(prefers-color-scheme: dark)");

export function setUpTheme(toggle) {
  const other = () =>
    (localStorage.getItem(STORED) ?? (system.matches ? "dark" : "light")) === "dark" ? "light" : "dark";
  const apply = () => {
    document.documentElement.dataset.theme = localStorage.getItem(STORED) ?? "";
    toggle.textContent = other() === "dark" ? "☾ Dark" : "☀ Light";
    dispatchEvent(new Event("themechange"));
  };
  toggle.onclick = () => {
    localStorage.setItem(STORED, other());
    apply();
  };
  system.onchange = apply;
  apply();
}

/** A canvas cannot read `var(--name)`, so an element works it out. */
export function colour(name) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${name})`;
  const value = getComputedStyle(probe).color;
  probe.remove();
  return value;
}
