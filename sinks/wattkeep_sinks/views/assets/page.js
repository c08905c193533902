// Lays out the views of a run.

function findingCards(findings) {
  const cards = findings.map(({ label, value, detail, tone }) =>
    element("div", `finding ${tone}`, element("p", "label", label), element("p", "value", value), caption(detail)),
  );
  const grid = element("section", "findings", ...cards);
  grid.style.setProperty("--across", cards.length <= 5 ? cards.length : Math.ceil(cards.length / 2));
  return grid;
}

function capacityPanel(title, words, view, earlier = []) {
  if (!view) return null;
  const { worst, total } = view;
  const which = total > worst.length ? `the ${worst.length} worst of ${total} that lost any` : "those that lost any";
  return [title, `${words}; ${which}`, (timeline) => capacityFigure(timeline, view, earlier)];
}

function timelinePanels(timeline) {
  const { site, spectrogram, devices, caps, lanes, gaps } = timeline;
  const shading = [
    lanes.some((lane) => lane.name === "Dimmer") && "blue shading: Dimmer episodes",
    gaps.length && "grey shading: no data",
  ];
  const cut = lanes
    .filter(({ events, total }) => total > events.length)
    .map(({ name, events, total }) => `${name}: the ${events.length} gravest and longest of ${total}`);
  const someJobs = caps?.total > caps?.jobs.length ? `; ${caps.jobs.length} of ${caps.total} jobs` : "";
  const floors = caps?.jobs.some(({ floor }) => floor.t.length);
  const strokes = `${floors ? "dashed: its floor, which a lower cap overrides; " : ""}dotted: its draw`;
  return [
    site && ["Site power", shading.filter(Boolean).join("; "), siteFigure],
    spectrogram && ["Spectrogram", "swing of the total; framed: episodes; grey: not assessed", spectrogramFigure],
    devices.length && ["Tightest devices", "7 s mean ÷ limit", devicesFigure],
    caps && [floors ? "Caps and floors" : "Caps", `for each GPU or traced device; ${strokes}${someJobs}`, capsFigure],
    capacityPanel("Plane capacity", "bandwidth in service", timeline.plane_capacity),
    capacityPanel("Job capacity", "bandwidth of its worst NIC", timeline.job_capacity, caps?.jobs.map(({ name }) => name)),
    lanes.length && ["Events", cut.join("; "), eventsFigure],
  ].filter(Boolean);
}

function timelineCard(timeline) {
  const cursor = element("div", "cursor");
  const panels = element("div", "panels");
  const charts = timelinePanels(timeline).map(([title, words, figureOf]) => {
    const figure = figureOf(timeline);
    const made = chart(title, figure);
    const top = heading("h3", title, caption(words), figure.key ?? legend(figure.legend));
    panels.append(element("div", "panel", top, made.node));
    return made;
  });
  panels.append(cursor);
  panels.addEventListener("pointermove", ({ clientX }) => {
    cursor.style.left = `${clientX - panels.getBoundingClientRect().left}px`;
  });
  const hint = zoomHint();
  const node = element("section", "card", heading("h2", "Timeline", caption("Times are in UTC."), hint), panels);
  node.id = "timeline";
  return {
    node,
    draw: async () => zoomTogether(await Promise.all(charts.map((each) => each.draw()))),
  };
}

function spectrumCard(spectrum) {
  const words =
    `Zero-to-peak swing of the total, ${clock(spectrum.start)} to ${clock(spectrum.end)}. ` +
    "Higher frequencies than these are not assessed.";
  const { node, draw } = chart("Spectrum", spectrumFigure(spectrum));
  return { node: element("section", "card", heading("h2", "Spectrum", caption(words)), node), draw };
}

// The second of a time that was clicked, or of a click in a chart against time.
function chosenSecond({ target, clientX }) {
  const link = target.closest("[data-at]");
  if (link) return Number(link.dataset.at);
  const axis = target.closest(".chart")?.layout?.xaxis;
  if (axis?.type !== "date" || !target.matches(".nsewdrag")) return undefined;
  const { left, width } = target.getBoundingClientRect();
  const [start, end] = axis.range.map((text) => Date.parse(`${text.replace(" ", "T")}${text.length > 10 ? "Z" : ""}`) / 1000);
  return Math.floor(start + ((end - start) * (clientX - left)) / width);
}

function markSecond(at) {
  for (const node of document.querySelectorAll("#timeline .chart")) {
    const others = (items = []) => items.filter(({ name }) => name !== "chosen");
    const [shape, label] = timeMark({ at, text: clock(at), colour: "dimmer" }, { y: 0, yanchor: "bottom" });
    Plotly.relayout(node, {
      shapes: [...others(node.layout.shapes), { ...shape, name: "chosen" }],
      annotations: [...others(node.layout.annotations), { ...label, name: "chosen" }],
    });
  }
}

async function showPage(page, views) {
  const cards = [
    views.timeline && timelineCard(views.timeline),
    views.spectrum && spectrumCard(views.spectrum),
    views.cooling && coolingCard(views.cooling),
  ].filter(Boolean);
  const parts = [
    header(views),
    element("section", "card story", storySteps(views.story)),
    ...views.notes.map((note) => element("p", "note", note)),
    findingCards(views.findings),
    ...views.advice.map(listingCard),
    ...cards.map((card) => card.node),
    ...views.listings.map(listingCard),
    ...views.cooling_listings.map(listingCard),
  ];
  const footer = element("footer", "", `Written by ${views.written_by}. Every row behind this page is in run.db.`);
  page.replaceChildren(...parts, ...termsCard(parts), footer);
  page.onclick = (event) => {
    const at = chosenSecond(event);
    if (at !== undefined) markSecond(at);
  };
  await Promise.all(cards.map((card) => card.draw()));
  page.dataset.drawn = "";
}
