// The compliance page. It is as wide as a sheet of paper, so that it prints as it shows.

function worstPanel(plot, line, judged) {
  const layout = timeLayout({ ...plot, gaps: [] }, judged ? 190 : 140, { ...WATTS, tickformat: ".4~s" });
  layout.margin.r = 24;
  layout.shapes.push(band(...plot.worst, "warning", 0.12));
  const bound = (y) => ({ t: plot.worst, y: [y, y] });
  const limit = { name: "limit", colour: "critical", width: 1.4, dash: "dash" };
  const figure = curves(layout, [
    { name: line.name, line, colour: judged ? "swing" : "series-0", width: 1.3, listed: false },
    ...(judged ? plot.allowed.map((y, i) => ({ ...limit, line: bound(y), listed: i === 0 })) : []),
  ]);
  const drawing = chart(line.name, figure);
  const node = element("div", "panel", heading("h3", line.name, legend(figure.legend)), drawing.node);
  return { node, draw: drawing.draw };
}

function limitCard({ title, verdict, facts, plot, method }) {
  const entries = facts.flatMap(([label, mark, words]) => [
    element("dt", "", label),
    element("dd", "", mark && badge(mark), words),
  ]);
  const panels = (plot?.lines ?? []).map((line) => worstPanel(plot, line, line === plot.lines.at(-1)));
  const node = element(
    "section", "card",
    heading("h2", title, badge(verdict)),
    element("dl", "facts", ...entries),
    ...panels.map((panel) => panel.node),
    plot && caption("The worst interval is shaded. The gap between the dashed lines is the limit. Times are UTC."),
    caption(`Method: ${method}`),
  );
  return { node, panels };
}

function showPage(page, views) {
  page.classList.add("sheet");
  const cards = views.limits.map(limitCard);
  page.replaceChildren(
    header(views),
    ...views.notes.map((note) => element("p", "note", note)),
    listingCard(views.overview),
    ...cards.map((card) => card.node),
    element("section", "card", heading("h2", "Basis"), ...views.basis.map((words) => element("p", "", words))),
    element("footer", "", views.written_by && `The run was recorded by ${views.written_by}.`),
  );
  const drawn = cards.flatMap((card) => card.panels).map((panel) => panel.draw());
  Promise.all(drawn).then(() => (page.dataset.drawn = ""));
}
