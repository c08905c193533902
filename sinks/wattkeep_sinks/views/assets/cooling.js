// The charts of cooling, for the report and the live page.

function coolingPanels(view) {
  const limit = (y) => ({ name: "limit", line: { t: [view.start, view.end], y: [y, y], steps: false }, colour: "critical", width: 1.2, dash: "dash" });
  const series = (name, line, i) => ({ name, line, colour: `series-${i}` });
  const powers = [["facility", view.facility_w], ["IT", view.it_w], ["heat removed", view.heat_w], ["pumps and chillers", view.cooling_w]];
  return [
    view.pue.t.length && ["Interim PUE", curves(timeLayout(view, 140, { hoverformat: ".3f" }), [series("PUE", view.pue, 0), limit(view.max_pue)])],
    powers.some(([, line]) => line.t.length) &&
      ["Power and heat", curves(timeLayout(view, 180, { ...WATTS, rangemode: "tozero" }), powers.map(([name, line], i) => series(name, line, i)))],
    view.die_c.t.length &&
      ["Hottest die", curves(timeLayout(view, 140, { ticksuffix: " °C", hoverformat: ".1f" }), [series("die", view.die_c, 0), limit(view.max_die_c)])],
  ].filter(Boolean);
}

function coolingCard(view) {
  const charts = coolingPanels(view).map(([title, figure]) => ({ top: heading("h3", title, legend(figure.legend)), ...chart(title, figure) }));
  const panels = element("div", "panels", ...charts.map(({ top, node }) => element("div", "panel", top, node)));
  return {
    node: element("section", "card", heading("h2", "Cooling", caption("The whole site. A break in a line is unknown.")), panels),
    draw: async () => zoomTogether(await Promise.all(charts.map((each) => each.draw()))),
  };
}
