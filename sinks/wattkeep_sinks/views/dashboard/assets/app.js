// Asks for the view in the address, again and again, and says how far to trust what is shown.

const REFRESH_MS = 1000;
const PATIENCE_MS = 6000;

const statusNode = document.getElementById("status");
const viewNode = document.getElementById("view");
const last = { status: null, answeredMs: null, address: null, place: null, drawn: null, shown: null };
let asking = null;

function lostStatus() {
  const since = last.answeredMs === null ? "" : `Its last answer came at ${clock(last.answeredMs / 1000)} UTC. `;
  const detail = `${since}What is shown may be out of date. The page keeps trying.`;
  const verdict = { text: "Unknown: the dashboard's server does not answer", tone: "critical", detail };
  return { ...last.status, verdict, stale: true, lost: true };
}

function freshness({ tick, age_s, stale, lost, finished }) {
  if (tick === undefined) return null;
  const time = `${moment(tick).slice(0, 10)} ${clock(tick)} UTC`;
  const age = age_s < 100 ? `${Math.round(age_s)} s` : `${Math.round(age_s / 60)} min`;
  const text = lost ? "no connection" : finished ? "finished run" : `${stale ? "stale: " : "data "}${age} old`;
  return element("span", "freshness", element("span", "", time), badge({ text, tone: stale ? "critical" : "plain" }));
}

function scrubber({ first, last: end, tick, finished }, route) {
  const limits = { type: "range", min: first, max: end, "aria-label": "Time", "aria-valuetext": clock(tick) };
  const slider = withAttributes(element("input"), limits);
  slider.value = route.at ?? tick;
  const jump = finished.tightest && withAttributes(element("a", "", "Tightest moment"), { href: address({ ...route, at: finished.tightest }) });
  return element("div", "scrubber", slider, jump);
}

function wholeRun({ verdict, peak, story }, route, provenance) {
  return element(
    "div", `verdict whole ${verdict.tone}`,
    element("h1", "", verdict.text),
    peak && element("p", "peak", `${peak.label}: ${peak.value}, ${peak.detail}.`),
    route.view === "overview" && element("div", "story", storySteps(story)),
    caption(provenance),
  );
}

function tabs(status, route) {
  const items = Object.entries(VIEWS).filter(([, { tab }]) => tab).map(([view, { tab }]) => {
    const item = link("", view, "", tab, view === "alerts" && status.alerts && element("span", "count", `${status.alerts}`));
    return view === (VIEWS[route.view].under ?? route.view) ? withAttributes(item, { "aria-current": "page" }) : item;
  });
  return withAttributes(element("nav", "tabs", ...items), { "aria-label": "Views" });
}

function showStatus(status, route) {
  const { title, origin, verdict, trouble, stale, finished, lost, tick, next } = status;
  const source = origin && badge({ text: origin, tone: origin !== "live" ? "warning" : stale ? "plain" : "good" });
  const provenance = origin !== "live" && status.provenance;
  // A finished run leads with its own verdict, and that of the chosen second comes after.
  const whole = !lost && finished?.verdict;
  patchChildren(statusNode, [
    element("div", "masthead", element("strong", "", "wattkeep"), element("span", "", title), source, freshness(status)),
    element("div", "", whole && wholeRun(finished, route, provenance)),
    element("div", "", finished && scrubber(status, route)),
    element(
      "div", `verdict moment ${verdict.tone}`,
      whole ? element("h2", "", `At ${clock(tick)}: ${verdict.text}`) : element("h1", "", verdict.text),
      element("p", "", verdict.detail),
      next && !whole && !stale && steps([["What to do", ...withCode(next)]]),
      trouble && element("p", "trouble", trouble), !whole && caption(provenance),
    ),
    tabs(status, route),
  ]);
  viewNode.classList.toggle("stale", stale);
  document.title = [(whole || verdict).text, title, origin !== "live" && origin, "wattkeep"].filter(Boolean).join(" · ");
}

// Rows are ranked anew at each refresh. The keyboard stays with its link, and not with its row.
function keepingFocus(change) {
  const focused = document.activeElement.closest("#view a");
  const [href, part] = [focused?.getAttribute("href").split("?")[0], focused?.closest(".card")];
  change();
  if (!focused || (focused.isConnected && focused.getAttribute("href").split("?")[0] === href)) return;
  const links = [...(part?.isConnected ? part : viewNode).querySelectorAll("a")];
  (links.find((each) => each.getAttribute("href").split("?")[0] === href) ?? viewNode).focus({ preventScroll: true });
}

async function showView({ status, view, error }, route) {
  const place = address({ ...route, at: null });
  const drawn = JSON.stringify([address(route), view, error, status.finished && status.tick, colour("ink")]);
  if (drawn === last.drawn) return;
  const moved = last.place !== null && place !== last.place;
  Object.assign(last, { place, drawn, shown: [{ status, view, error }, route] });
  if (moved) patchChildren(viewNode, []);
  const cards = (view ? VIEWS[route.view].cards(view, status) : [error && element("p", "note", error)]).filter(Boolean);
  keepingFocus(() => patchChildren(viewNode, [...cards, ...termsCard(cards)]));
  // The link that was followed has gone, so the keyboard goes on from the top of the new view.
  if (moved && document.activeElement === document.body) viewNode.focus({ preventScroll: true });
  if (moved) scrollTo(0, 0);

  const charts = [...viewNode.querySelectorAll(".chart")];
  const fresh = charts.filter((node) => !node.layout);
  for (const node of charts) node.figure.layout.uirevision = place;
  await Promise.all(charts.map(drawChart));
  if (fresh.length && route.view === "timeline") {
    for (const node of charts) node.removeAllListeners("plotly_relayout");
    zoomTogether(charts);
  }
  viewNode.dataset.drawn = place;
}

async function ask({ view, name, at }) {
  const query = new URLSearchParams({ name, ...(at && { at }) });
  try {
    const response = await fetch(`api/${view}?${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

// One request at a time. If the address changed meanwhile, the next follows at once.
async function refresh() {
  if (asking === true) return;
  clearTimeout(asking);
  asking = true;
  const route = currentRoute();
  try {
    const answer = await ask(route);
    if (answer) Object.assign(last, { status: answer.status, answeredMs: Date.now() });
    showStatus(answer?.status ?? lostStatus(), currentRoute());
    if (answer) await showView(answer, route);
    else if (address({ ...route, at: null }) !== last.place) {
      await showView({ status: {}, error: "This view comes from the server, and will show when it answers." }, route);
    }
  } finally {
    asking = setTimeout(refresh, address(route) === address(currentRoute()) ? REFRESH_MS : 0);
  }
}

viewNode.tabIndex = -1;
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
statusNode.addEventListener("input", ({ target }) => location.replace(address({ ...currentRoute(), at: target.value })));
document.addEventListener("click", (event) => {
  const at = last.status?.finished ? chosenSecond(event) : undefined;
  if (at === undefined) return;
  event.preventDefault();
  location.hash = address({ ...currentRoute(), at });
});
drawAgainForPaper(() => {
  last.drawn = null;
  if (last.shown) showView(...last.shown);
});
refresh();
