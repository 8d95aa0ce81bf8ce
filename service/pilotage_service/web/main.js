// Logs in, follows the stream, and shows the page that the address names.
//
// A page is a function of its root element, a signal that aborts when it is left, and its id, if any.
// It gives the function to call with each message of the stream.

import { forgetSession, logIn, request, session } from "./api.js";
import { clusterPage } from "./cluster-page.js";
import { h, show } from "./dom.js";
import { moment } from "./format.js";
import { follow, overview } from "./live.js";
import { loginPage } from "./login.js";
import { badge } from "./parts.js";
import { pilotsPage } from "./pilots-page.js";
import { setUpTheme } from "./theme.js";
import { workloadPage } from "./workload-page.js";
import { workloadsPage } from "./workloads-page.js";

const main = document.querySelector("main");
const [link, outage, who, leave, theme] = ["link", "outage", "who", "leave", "theme"].map((id) =>
  document.getElementById(id),
);

let [stream, visit] = [new AbortController(), new AbortController()];
let tellPage = null;

async function navigate() {
  const code = location.hash.match(/^#login=([\w-]+)$/)?.[1];
  if (code) {
    history.replaceState(null, "", "#/");
    const refusal = await logIn(code).catch((error) => error);
    if (refusal && !session()) {
      return logOut(refusal.status === 401 ? "That link was used already, or has expired." : refusal.message);
    }
  }
  if (!session()) logOut();
  else if (code || !tellPage) enter();
  else openPage();
}

function enter() {
  show(who, session().name === session().role ? session().name : `${session().name} (${session().role})`);
  leave.hidden = false;
  openPage();
  connect();
}

function openPage() {
  const [, section = "", id] = location.hash.match(/^#\/(workloads|pilots)(?:\/(\d+))?$/) ?? [];
  const page =
    section === "workloads" ? (id ? workloadPage : workloadsPage) : section ? pilotsPage : clusterPage;
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#/${section}` ? "page" : null;
    if (tab.ariaCurrent) document.title = `${tab.textContent} · Pilotage`;
  }
  visit.abort();
  visit = new AbortController();
  const root = h("div", { class: "stack" });
  main.replaceChildren(root);
  tellPage = page(root, visit.signal, id);
  if (overview.states) tellPage(overview);
}

/** A hidden tab costs the service nothing, and leaves the browser's few connections to the others. */
function connect() {
  stream.abort();
  if (document.hidden || !tellPage) return;
  stream = new AbortController();
  follow(stream.signal, onNews, onBreak);
}

function onNews(message) {
  outage.hidden = true;
  show(link, badge("up", "Live"));
  tellPage?.(message);
}

function onBreak() {
  const age = overview.now ? ` This page shows how things stood at ${moment(overview.now)}.` : "";
  show(outage, `Disconnected from the service; trying again.${age}`);
  show(link, badge("offline", "Disconnected"));
  outage.hidden = false;
}

function logOut(why) {
  forgetSession();
  stream.abort();
  visit.abort();
  tellPage = null;
  outage.hidden = leave.hidden = true;
  show(link);
  show(who);
  main.replaceChildren(loginPage(why, enter));
}

leave.onclick = () =>
  request("DELETE", "session").then(
    () => logOut(),
    (error) => logOut(`The session ends only in this browser: ${error.message}.`),
  );
setUpTheme(theme);
addEventListener("sessionend", () => tellPage && logOut("The session has ended."));
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", connect);
navigate();
