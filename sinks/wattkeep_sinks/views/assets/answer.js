// Lays out an answer: its first table, its plots, its other tables, and what it rests on.

const UNIT_AXES = {
  watts: { tickformat: "~s", hoverformat: ".4~s", ticksuffix: "W" },
  share: { tickformat: ".1~%", hoverformat: ".2~%" },
  number: { tickformat: ",~r", hoverformat: ",.4~r" },
  seconds: { tickformat: ",~r", hoverformat: ",.4~r", ticksuffix: " s" },
  name: { type: "category", fixedrange: true, showgrid: false, automargin: true },
};

function mark(axis, [at, words]) {
  const across = axis === "x" ? "y" : "x";
  const line = { color: colour("muted"), width: 1, dash: "dot" };
  const span = { [`${axis}0`]: at, [`${axis}1`]: at, [`${across}0`]: 0, [`${across}1`]: 1 };
  const paper = { [`${across}ref`]: "paper" };
  const anchors = axis === "x" ? { y: 0, xanchor: "left" } : { x: 0, xanchor: "left" };
  const label = { text: literal(words), showarrow: false, bgcolor: `${colour("card")}e0` };
  return [
    { type: "line", line, ...span, ...paper },
    { [axis]: at, ...paper, ...anchors, yanchor: "bottom", ...label },
  ];
}

function plotFigure({ x_unit, y_unit, x_title, series, x_marks, y_marks, y_range }) {
  const title = { text: literal(x_title), standoff: 6 };
  const layout = baseLayout(280, { ...UNIT_AXES[x_unit], title }, { ...UNIT_AXES[y_unit], range: y_range });
  Object.assign(layout.margin, { b: x_title ? 44 : 26, r: 18 });
  const marks = [...x_marks.map((each) => mark("x", each)), ...y_marks.map((each) => mark("y", each))];
  layout.shapes = marks.map(([shape]) => shape);
  layout.annotations = marks.map(([, label]) => label);
  const inks = series.map((_, i) => `series-${i % SERIES_COLOURS}`);
  const traces = series.map(({ name, x, y, style }, i) => ({
    name: literal(name),
    x: x_unit === "name" ? x.map(literal) : x,
    y,
    type: style === "bars" ? "bar" : "scatter",
    mode: style === "dots" || x.length === 1 ? "markers" : "lines",
    marker: { color: colour(inks[i]), size: 8 },
    line: { color: colour(inks[i]), width: 2 },
  }));
  return { traces, layout, legend: series.map(({ name }, i) => ({ name, colour: inks[i] })) };
}

function plotCard(plot) {
  const figure = plotFigure(plot);
  const { node, draw } = chart(plot.title, figure);
  const key = figure.legend.length > 1 && legend(figure.legend);
  return { node: element("section", "card", heading("h2", plot.title, caption(plot.caption), key), node), draw };
}

function pointsCard(title, points) {
  const items = points.map((point) => element("li", "", ...withCode(point)));
  return points.length ? [element("section", "card", heading("h2", title), element("ul", "points", ...items))] : [];
}

async function showPage(page, views) {
  const plots = views.plots.map(plotCard);
  const [first, ...rest] = views.listings.map(listingCard);
  const parts = [
    header(views),
    first,
    ...plots.map((card) => card.node),
    ...rest,
    ...pointsCard("What this cannot know", views.unknowns),
    ...pointsCard("Assumptions", views.assumptions),
  ];
  page.replaceChildren(...parts, ...termsCard(parts), element("footer", "", "Every figure is in the JSON file beside this page."));
  await Promise.all(plots.map((card) => card.draw()));
  page.dataset.drawn = "";
}
