// Lays the views out. Strings only ever become text nodes, so a name cannot become markup.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

const badge = ({ text, tone }) => element("span", `badge ${tone}`, text);
const caption = (text) => text && element("p", "caption", text);
const heading = (tag, title, ...rest) => element("div", "heading", element(tag, "", title), ...rest);

function header({ title, origin, scope, verdict, provenance }) {
  const source = badge({ text: origin, tone: origin === "live" ? "good" : "warning" });
  return element(
    "header", "",
    element("div", "masthead", element("strong", "", "wattkeep"), element("span", "", title), source),
    element("h1", verdict.tone, verdict.text),
    caption(provenance),
    caption(scope),
  );
}

function findingCards(findings) {
  const cards = findings.map(({ label, value, detail, tone }) =>
    element("div", `finding ${tone}`, element("p", "label", label), element("p", "value", value), caption(detail)),
  );
  const grid = element("section", "findings", ...cards);
  grid.style.setProperty("--across", cards.length <= 5 ? cards.length : Math.ceil(cards.length / 2));
  return grid;
}

function legend(entries) {
  const items = entries.map(({ name, colour: ink, dash }) => {
    const item = element("li", "", name);
    item.style.setProperty("--colour", `var(--${ink})`);
    item.style.setProperty("--stroke", { dot: "dotted", dash: "dashed" }[dash] ?? "solid");
    return item;
  });
  return element("ul", "legend", ...items);
}

// Plotly measures its container, so a chart is drawn only once it is on the page.
function chart(title, figure) {
  const node = element("div", "chart");
  node.style.height = `${figure.layout.height}px`;
  node.setAttribute("role", "img");
  node.setAttribute("aria-label", title);
  const options = { displayModeBar: false, responsive: true, doubleClick: "reset", showTips: false };
  return { node, draw: () => Plotly.newPlot(node, figure.traces, figure.layout, options) };
}

function timelinePanels(timeline) {
  const { devices, caps, lanes, gaps } = timeline;
  const shading = [
    lanes.some((lane) => lane.name === "Dimmer") && "blue shading: Dimmer episodes",
    gaps.length && "grey shading: no data",
  ];
  const cut = lanes
    .filter(({ events, total }) => total > events.length)
    .map(({ name, events, total }) => `${name}: the ${events.length} gravest and longest of ${total}`);
  const someJobs = caps?.total > caps?.jobs.length ? `; ${caps.jobs.length} of ${caps.total} jobs` : "";
  return [
    ["Site power", shading.filter(Boolean).join("; "), siteFigure],
    devices.length && ["Tightest devices", "7 s mean ÷ limit", devicesFigure],
    caps && ["Caps", `for each GPU or traced device; dotted: its draw${someJobs}`, capsFigure],
    lanes.length && ["Events", cut.join("; "), eventsFigure],
  ].filter(Boolean);
}

function zoomTogether(nodes) {
  for (const moved of nodes) {
    moved.on("plotly_relayout", () => {
      const range = moved.layout.xaxis.range;
      for (const other of nodes) {
        if (String(other.layout.xaxis.range) !== String(range)) {
          Plotly.update(other, {}, { "xaxis.range": [...range] });
        }
      }
    });
  }
}

function timelineCard(timeline) {
  const cursor = element("div", "cursor");
  const panels = element("div", "panels");
  const charts = timelinePanels(timeline).map(([title, words, figureOf]) => {
    const figure = figureOf(timeline);
    const made = chart(title, figure);
    const top = heading("h3", title, caption(words), legend(figure.legend));
    panels.append(element("div", "panel", top, made.node));
    return made;
  });
  panels.append(cursor);
  panels.addEventListener("pointermove", ({ clientX }) => {
    cursor.style.left = `${clientX - panels.getBoundingClientRect().left}px`;
  });
  const hint = element("p", "caption hint", "Drag to zoom, double-click to go back.");
  return {
    node: element("section", "card", heading("h2", "Timeline", caption("Times are in UTC."), hint), panels),
    draw: async () => zoomTogether(await Promise.all(charts.map((each) => each.draw()))),
  };
}

function spectrumCard(spectrum) {
  const highestHz = +spectrum.frequency_hz.at(-1).toPrecision(2);
  const words =
    `Zero-to-peak swing of the total, ${clock(spectrum.start)} to ${clock(spectrum.end)}. ` +
    `Above ${highestHz} Hz is not assessed.`;
  const { node, draw } = chart("Spectrum", spectrumFigure(spectrum));
  return { node: element("section", "card", heading("h2", "Spectrum", caption(words)), node), draw };
}

function listingCard({ title, caption: words, columns, rows, figures }) {
  const cell = (tag, value, i) => {
    const kind = figures.includes(i) ? "figure" : value.length < 30 ? "brief" : "";
    const made = element(tag, kind, typeof value === "string" ? value : badge(value));
    made.dataset.column = columns[i];
    return made;
  };
  const row = (tag, values) => element("tr", "", ...values.map((value, i) => cell(tag, value, i)));
  const table = element(
    "table", columns.length > 3 ? "wide" : "",
    element("thead", "", row("th", columns)),
    element("tbody", "", ...rows.map((values) => row("td", values))),
  );
  return element("section", "card", heading("h2", title, caption(words)), element("div", "scroll", table));
}

async function showPage(page, views) {
  const cards = [
    views.timeline && timelineCard(views.timeline),
    views.spectrum && spectrumCard(views.spectrum),
  ].filter(Boolean);
  page.replaceChildren(
    header(views),
    ...views.notes.map((note) => element("p", "note", note)),
    findingCards(views.findings),
    ...cards.map((card) => card.node),
    ...views.listings.map(listingCard),
    element("footer", "", `Written by ${views.written_by}. Every row behind this page is in run.db.`),
  );
  await Promise.all(cards.map((card) => card.draw()));
  page.dataset.drawn = "";
}
