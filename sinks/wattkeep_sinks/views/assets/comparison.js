// Lays out a comparison of policies: their table, their spread over seeds, and one seed's load.

const POLICY_COLOURS = {
  none: "series-4", static: "series-1", "per-rack": "series-3", dimmer: "series-0",
  weights: "series-5", oracle: "series-2",
};
const PERCENT = { tickformat: ".1~%", hoverformat: ".1%" };
const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;

// A row for each policy: a dot for each seed, and a labelled bar at their mean.
function spreadFigure(policies, key, xaxis) {
  const traces = policies.flatMap(({ name, seeds, [key]: x }, row) => {
    const color = colour(POLICY_COLOURS[name]);
    const y = x.map((_, i) => row + 0.3 * ((i + 0.5) / x.length - 0.5));
    return [
      {
        x, y, mode: "markers", marker: { color, size: 7, opacity: 0.5 }, cliponaxis: false,
        customdata: seeds, hovertemplate: "seed %{customdata}: %{x:.2%}<extra></extra>",
      },
      {
        x: [mean(x)], y: [row], mode: "markers+text", hoverinfo: "skip", cliponaxis: false,
        marker: { symbol: "line-ns", size: 18, line: { color, width: 2.5 } },
        texttemplate: "%{x:.1%}", textposition: "top center", textfont: { color: colour("ink") },
      },
    ];
  });
  const layout = baseLayout(50 + 48 * policies.length, { ...PERCENT, fixedrange: true, ...xaxis }, {
    tickvals: policies.map((_, row) => row), ticktext: policies.map(({ name }) => name),
    range: [policies.length - 0.5, -0.7], ticklabelstandoff: 10,
  });
  Object.assign(layout.margin, { l: 66, r: 22 });
  return { traces, layout: { ...layout, hovermode: "closest" } };
}

function spreadCard(policies) {
  const panels = [
    ["Throughput", "against the same jobs uncapped", "throughput", {}],
    ["Breaker heat", "the peak of each run; 100% trips", "heat", { range: [-0.03, 1.03] }],
  ].map(([title, words, key, xaxis]) => {
    const { node, draw } = chart(title, spreadFigure(policies, key, xaxis));
    return { node: element("div", "panel", heading("h3", title, caption(words)), node), draw };
  });
  const top = heading("h2", "Over the seeds", caption("A dot for each seed, and a bar at their mean."));
  return {
    node: element("section", "card", top, element("div", "pair", ...panels.map(({ node }) => node))),
    draw: () => Promise.all(panels.map(({ draw }) => draw())),
  };
}

function loadFigure({ name, load, load_7s, trips_s }, { duration_s, trigger }, range) {
  const layout = timeLayout({ start: 0, end: duration_s, gaps: [] }, 150, { ...PERCENT, range });
  // Time counts from the start of the run, so it has no date.
  const format = duration_s < 3600 ? "%M:%S" : duration_s < 86400 ? "%H:%M:%S" : "day %-j %H:%M";
  Object.assign(layout.xaxis, { tickformatstops: [], tickformat: format, hoverformat: format });
  layout.margin.r = 18;
  layout.shapes = trips_s.map((at) => ({
    type: "line", yref: "paper", y0: 0, y1: 1, x0: moment(at), x1: moment(at),
    line: { color: colour("critical"), width: 1.5 },
  }));
  layout.annotations = trips_s.slice(-1).map((at) => ({
    x: moment(at), y: 1, yref: "paper", xanchor: "left", yanchor: "top", showarrow: false,
    text: "tripped", font: { color: colour("critical") },
  }));
  return curves(layout, [
    { name: "each second", line: load, colour: "faint", width: 1 },
    { name: "7 s mean", line: load_7s, colour: POLICY_COLOURS[name], width: 2 },
    ...limitCurves({ t: [0, duration_s], y: [1, 1], steps: false }, trigger),
  ]);
}

// One scale for all, which a site gone dark after a trip must not flatten.
function loadRange({ policies, trigger }) {
  const lit = policies.flatMap(({ load, trips_s }) =>
    load.y.filter((_, i) => load.t[i] <= (trips_s[0] ?? Infinity)),
  );
  const highest = Math.max(1, ...policies.flatMap(({ load }) => load.y));
  return [Math.min(trigger, ...lit) - 0.02, highest + 0.02];
}

function loadCard(views) {
  const range = loadRange(views);
  const panels = views.policies.map((policy) => {
    const figure = loadFigure(policy, views, range);
    const { node, draw } = chart(`Load under ${policy.name}`, figure);
    const top = heading("h3", policy.name, caption(policy.description), legend(figure.legend));
    return { node: element("div", "panel", top, node), draw };
  });
  const words = `True load ÷ rating of whichever breaker is fullest, with seed ${views.seed}.`;
  const top = heading("h2", "The tightest breaker", caption(words), zoomHint());
  return {
    node: element("section", "card", top, ...panels.map(({ node }) => node)),
    draw: async () => zoomTogether(await Promise.all(panels.map(({ draw }) => draw()))),
  };
}

async function showPage(page, views) {
  const cards = [spreadCard(views.policies), loadCard(views)];
  page.replaceChildren(
    header(views),
    listingCard(views.table),
    ...cards.map((card) => card.node),
    element("footer", "", "Every run's score is in compare.json."),
  );
  await Promise.all(cards.map((card) => card.draw()));
  page.dataset.drawn = "";
}
