// The parts that the live page's views share, beside those of the report.

// An address is #/view/name?at=second, and the last two parts may be left out.
function currentRoute() {
  const [, view, name = "", at] = location.hash.match(/^#\/(\w+)(?:\/([^?]*))?(?:\?at=(\d{1,12}))?$/) ?? [];
  try {
    if (Object.hasOwn(VIEWS, view)) return { view, name: decodeURIComponent(name), at };
  } catch {
    // A damaged address leads to the first screen.
  }
  return { view: "overview", name: "", at };
}

const address = ({ view, name, at }) =>
  `#/${view}${name ? `/${encodeURIComponent(name)}` : ""}${at ? `?at=${at}` : ""}`;

function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

const link = (className, view, name, ...children) =>
  withAttributes(element("a", className, ...children), { href: address({ view, name, at: currentRoute().at }) });

const cellNode = (cell) => (cell.view ? link("", cell.view, cell.name, cell.text) : cell);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const card = (title, words, ...rest) => element("section", "card", heading("h2", title, caption(words)), ...rest);

function linkedListing(listing) {
  if (!listing.rows.length) return card(listing.title, "", element("p", "empty", listing.caption));
  return listingCard({ ...listing, rows: listing.rows.map((row) => row.map(cellNode)) });
}

// An empty table is shown only if its caption says what that means.
const linkedListings = (listings = []) =>
  listings.filter(({ rows, caption: words }) => rows.length || words.startsWith("None")).map(linkedListing);

function chartCard(title, words, figure, { finished, tick }) {
  if (finished) {
    figure.layout.shapes.push(timeMark({ at: tick, text: "", colour: "ink" })[0]);
  }
  const top = heading("h2", title, caption(words), legend(figure.legend));
  return element("section", "card", top, chart(title, figure).node);
}

function powerCard(title, power, status) {
  const figure = siteFigure(power);
  if (power.rollups) {
    const names = { "each second": "mean", "7 s mean": "highest 7 s mean", "some devices silent": "partly measured" };
    for (const each of [...figure.traces, ...figure.legend]) each.name = names[each.name] ?? each.name;
  }
  figure.layout.height = 232;
  figure.layout.margin.t = 12;
  return chartCard(title, power.lanes[0].events.length ? "shaded: Dimmer at work" : "", figure, status);
}

const load = ({ power, limit }) => (power ? `${power}${limit ? ` of ${limit}` : ", no limit"}` : "");

// The bar's track ends at 110%, and its mark is the limit.
function meter(device) {
  const fill = element("i");
  fill.style.width = `${Math.min((device.share ?? 0) / 1.1, 1) * 100}%`;
  return link(
    `meter ${device.tone}`, "tree", device.name,
    element("span", "name", device.name),
    element("span", "caption", [!device.dark && load(device), device.when === "7 s mean" ? "" : device.when].filter(Boolean).join(" · ")),
    element("span", "share", device.dark ? "dark" : device.share === null ? "unknown" : percent(device.share)),
    element("span", `track${device.share === null ? " unknown" : ""}`, fill),
  );
}

function alertItem({ id, severity, rule, subject, summary, open_for, did, next }, opened) {
  const advice = [["Response", did], ["Next", next]].filter(([, text]) => text).map(([label, text]) => [label, ...withCode(text)]);
  const top = element(
    "summary", "",
    element("span", "alert-top", badge(severity), element("strong", "", rule), cellNode(subject), element("span", "caption", `for ${open_for}`)),
    element("span", "alert-words", summary),
  );
  const item = element("details", "alert", top, steps(advice));
  item.dataset.key = id;
  item.open = opened;
  return item;
}

function alertsCard({ total, listed }, allOpen = false) {
  const items = listed.map((alert, i) => alertItem(alert, allOpen || i === 0));
  const more = total > listed.length && element("p", "more", link("", "alerts", "", `${total - listed.length} more`));
  return card("Open alerts", "", ...items, more, !total && element("p", "empty", "None."));
}

// Blue deepens with the load up to the trigger. Amber and red are kept for what is past it.
function heated(node, share, trigger) {
  if (share === "dark") return withAttributes(node, { class: "dark" });
  node.classList.add(share === null ? "unknown" : share > 1 ? "over" : share > trigger ? "near" : "within");
  if (share !== null) node.style.setProperty("--heat", `${Math.round(10 + 80 * Math.min(share / trigger, 1) ** 3)}%`);
  return node;
}

function tile(device, trigger) {
  const strips = device.strips.map(({ level, shares }) =>
    withAttributes(element("span", "strip", ...shares.map((share) => heated(element("i"), share, trigger))), { title: `each ${level}` }),
  );
  const own = heated(element("i"), device.dark ? "dark" : device.tone === "plain" ? null : device.share, trigger);
  const figure = device.dark ? "dark" : device.share === null ? device.power ?? "no data" : percent(device.share);
  return link(
    `tile ${device.tone}`, "tree", device.name,
    element("span", "tile-top", element("span", "name", device.name), element("span", "share", figure)),
    withAttributes(element("span", "strips", element("span", "strip", own), ...strips), { "aria-hidden": true }),
    element("span", "caption", device.when === "7 s mean" ? load(device) : device.when),
  );
}

function heatMapKey(trigger) {
  const entry = (share, words) => element("li", "", heated(element("i"), share, trigger), words);
  const past = `over ${+(100 * trigger).toFixed(1)}%`;
  return element("ul", "key", entry(0.5, "50%"), entry(0.9, "90%"), entry(1, past), entry(2, "over the limit"), entry("dark", "dark"), entry(null, "unknown"));
}
