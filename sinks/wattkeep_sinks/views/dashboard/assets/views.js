// One function for each view in views.py: from its data and the page's status to its cards.

function domainsCard({ total, bare, tiles, rollups, trigger }) {
  if (!tiles.length) return null;
  const words = total > tiles.length ? `the ${tiles.length} tightest of ${total} MSBs, down to racks` : bare ? "the total, and each device" : "each MSB, down to its racks";
  const grid = element("div", "tiles few", ...tiles.map((each) => tile(each, trigger)));
  return card("Power tree", words, grid, heatMapKey(trigger), caption(rollups));
}

function overviewCards({ findings, power, tightest, domains, capped, alerts }, status) {
  const meters = tightest.length ? tightest.map(meter) : [element("p", "empty", "No device has both a reading and a limit.")];
  return [
    findingCards(findings),
    element("div", "split", powerCard("Site power", power, status), card("Tightest devices", "", element("div", "meters", ...meters))),
    element("div", "split", alertsCard(alerts), element("div", "stack", linkedListing(capped), domainsCard(domains))),
  ];
}

function heatMapCard({ groups, rollups, trigger }) {
  const [{ level, strips }] = groups[0].tiles;
  const rows = strips.length ? `Rows in each tile: ${[level, ...strips.map((each) => each.level)].join(", ")}.` : "";
  const parts = groups.flatMap(({ heading: head, tiles, left_out }) => [
    head && element("h3", "group", link("", "tree", head.name, head.name), element("span", "caption", load(head) || head.when)),
    element("div", `tiles${tiles.length > 8 ? " many" : ""}`, ...tiles.map((each) => tile(each, trigger))),
    caption(left_out && `And ${left_out} more, which are no tighter than these.`),
  ]);
  return element("section", "card", heading("h2", "Load against limit", caption(`${rows} ${rollups}`.trim()), heatMapKey(trigger)), ...parts);
}

function diagramBox({ name, share, power, tone, dead, lines }) {
  const figure = dead ? "dark" : share === null ? (power ?? "no data") : percent(share);
  const line = (each) => {
    const fill = element("i");
    fill.style.width = `${Math.min((each.share ?? 0) / 1.1, 1) * 100}%`;
    const track = element("span", `track${each.share === null ? " unknown" : ""}`, fill);
    return element("span", `line ${each.tone}`, element("span", "", each.label), track, element("span", "", each.amps ?? "?"));
  };
  return link(
    `box ${dead ? "critical dead" : tone}`, "tree", name,
    element("span", "name", name), element("span", "share", figure),
    !dead && share !== null && element("span", "caption", power), ...(dead ? [] : lines.map(line)),
  );
}

// Boxes stand at even steps across their row, so the wires need no measuring.
function wiredRows(rows, edges, box, { rowPx, boxPx, widthPx }) {
  const place = new Map(rows.flatMap((row, y) => row.map(({ name }, i) => [name, { x: (100 * (i + 0.5)) / row.length, y }])));
  const svg = (tag, attributes) => withAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
  const heightPx = (rows.length - 1) * rowPx + boxPx;
  const wires = svg("svg", { viewBox: `0 0 100 ${heightPx}`, preserveAspectRatio: "none", "aria-hidden": true });
  for (const { from, to, state } of edges) {
    const [a, b] = [place.get(from), place.get(to)];
    const d = `M${a.x} ${a.y * rowPx + 20}V${a.y * rowPx + boxPx + 6}L${b.x} ${b.y * rowPx - 8}V${b.y * rowPx}`;
    wires.append(svg("path", { d, class: state }));
  }
  const diagram = element("div", "diagram", wires, ...rows.map((row) => element("div", "row", ...row.map(box))));
  Object.assign(diagram.style, {
    height: `${heightPx}px`, minWidth: `${widthPx * Math.max(...rows.map((row) => row.length))}px`,
    gridAutoRows: `${boxPx}px`, rowGap: `${rowPx - boxPx}px`,
  });
  return element("div", "scroll", diagram);
}

function diagramCard({ rows, edges, whole }) {
  const words = `Load against limit, and the current of each line. A dashed feed stands by.${whole ? "" : " Choose a device to see what it feeds."}`;
  return card("One-line diagram", words, wiredRows(rows, edges, diagramBox, { rowPx: 150, boxPx: 108, widthPx: 102 }));
}

function topologyCard({ name, topology: { rows, wires } }) {
  // Faulty wires are drawn last, so that none is hidden.
  const edges = wires.toSorted((a, b) => a[2] - b[2]).map(([from, to, faulty]) => ({ from, to, state: faulty ? "faulty" : "cable" }));
  const box = (each) => withAttributes(element("span", `box${each.faulty ? " critical dead" : ""}`, element("span", "name", each.name)), { title: each.name });
  const words = "Red: a fault is open on that node, or on one of the cables that the line stands for.";
  return card(`Topology of ${name}`, words, wiredRows(rows, edges, box, { rowPx: 100, boxPx: 26, widthPx: 70 }));
}

function treeCards(view, status) {
  const { device, path, feeds, groups, diagram, power, alerts, listings } = view;
  const crumbs = path.slice(0, -1).map((name) => link("", "tree", name, name));
  const share = (device.dark || device.share !== null) && badge({ text: device.dark ? "dark" : percent(device.share), tone: device.tone });
  const words = [device.level !== device.name && device.level, load(device), device.when].filter(Boolean).join(" · ");
  const chartNode = powerCard(`Power of ${device.name}`, power, status);
  return [
    withAttributes(element("nav", "crumbs", ...crumbs, element("h2", "", device.name), share, caption(words)), { "aria-label": "Place in the power tree" }),
    diagram && diagramCard(diagram),
    groups.length && heatMapCard(view),
    feeds.length ? element("div", "split", chartNode, card("Fed through", "", element("div", "meters", ...feeds.map(meter)))) : chartNode,
    ...linkedListings(listings),
    alerts.total && alertsCard(alerts),
  ];
}

function jobCards({ name, unit, headline, lines = [], notes = [], held_by, caps, listings }, status) {
  const figure = caps && capsFigure(caps);
  if (figure) figure.legend = [];
  return [
    withAttributes(element("nav", "crumbs", link("", "jobs", "", "jobs"), element("h2", "", name)), { "aria-label": "Place among the jobs" }),
    element(
      "section", "card explanation", element("h2", "", headline), steps(lines),
      held_by?.view && element("p", "more", link("", "tree", held_by.name, `See ${held_by.name}`)), caption(notes.join(" ")),
    ),
    figure && chartCard("Cap and draw", `for one ${unit}; dotted: its draw; dashed: its floor, if it has one`, figure, status),
    ...linkedListings(listings),
  ];
}

function spectrumCards({ spectrum, listings }) {
  const none = element("p", "empty", "Not assessed: there is no recent spectrum. One needs unbroken readings.");
  return [spectrum ? spectrumCard(spectrum).node : card("Spectrum", "", none), ...linkedListings(listings)];
}

function fabricCards({ networks, listings }) {
  const none = element("p", "empty", "This site describes no network. Any port that collectors tell of is still watched.");
  if (!networks.length) return [card("Fabric", "", none), ...linkedListings(listings)];
  const plane = (capacity, i) => {
    // Rounded down, so that a plane which has lost one link never reads 100%.
    const figure = capacity === null ? "no data" : `${Math.floor(capacity * 1e4) / 100}%`;
    const kind = capacity === null ? "unknown" : capacity < 1 ? "warning" : "plain";
    return element("div", `plane ${kind}`, element("span", "caption", `plane ${i}`), element("span", "share", figure));
  };
  const parts = networks.flatMap(({ name, nics, planes }) => [
    element("h3", "group", name, element("span", "caption", `${nics.toLocaleString("en")} NICs`)),
    element("div", "planes", ...planes.map(plane)),
  ]);
  const words = "As last reported. Results tell only of changes, so silent NICs do not show here.";
  const drawn = networks.filter(({ topology }) => topology).map(topologyCard);
  return [card("Bandwidth in service", words, ...parts), ...drawn, ...linkedListings(listings)];
}

function coolingCards({ findings, charts, listings }) {
  const none = element("p", "empty", "Unknown: no cooling readings. The site file's cooling section says which sensors there are.");
  return [findingCards(findings), charts ? coolingCard(charts).node : card("Cooling", "", none), ...linkedListings(listings)];
}

const VIEWS = {
  overview: { tab: "Overview", cards: overviewCards },
  tree: { tab: "Power tree", cards: treeCards },
  jobs: { tab: "Jobs", cards: ({ listings }) => listings.map(linkedListing) },
  job: { under: "jobs", cards: jobCards },
  alerts: { tab: "Alerts", cards: ({ alerts, listings }) => [alertsCard(alerts, true), ...linkedListings(listings)] },
  spectrum: { tab: "Spectrum", cards: spectrumCards },
  fabric: { tab: "Fabric", cards: fabricCards },
  cooling: { tab: "Cooling", cards: coolingCards },
  timeline: { tab: "Timeline", cards: ({ timeline }) => [timeline && timelineCard(timeline).node] },
};
