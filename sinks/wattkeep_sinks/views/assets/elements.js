// The parts of every page. Strings only ever become text nodes, so a name cannot become markup.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

const badge = ({ text, tone }) => element("span", `badge ${tone}`, text);
const caption = (text) => text && element("p", "caption", text);
const heading = (tag, title, ...rest) => element("div", "heading", element(tag, "", title), ...rest);
const zoomHint = () => element("p", "caption hint", "Drag to zoom, double-click to go back.");
const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? element("code", "", part) : part));
const steps = (pairs) =>
  element("dl", "steps", ...pairs.flatMap(([label, ...words]) => [element("dt", "", label), element("dd", "", ...words)]));

// Each page says what choosing a second does, by listening for clicks on `[data-at]`.
function timeLink({ text, at }) {
  const made = element("a", "", text);
  made.href = "#timeline";
  made.dataset.at = at;
  return made;
}

function storySteps(lines) {
  return steps(lines.map(({ label, text, when }) => [label, when && timeLink(when), when && " · ", ...withCode(text)]));
}

// Colours and widths are fixed when a chart is drawn, so paper needs its own drawing.
function drawAgainForPaper(draw) {
  const root = document.documentElement;
  const setText = (name, text) => root.style.setProperty(name, `"${CSS.escape(text)}"`);
  const turn = (isPaper) => {
    root.classList.toggle("paper", isPaper);
    setText("--running-title", document.title);
    setText("--printed", `Printed ${new Date().toISOString().slice(0, 10)}`);
    for (const node of document.querySelectorAll(".chart")) Plotly.purge(node);
    draw();
  };
  addEventListener("beforeprint", () => turn(true));
  addEventListener("afterprint", () => turn(false));
}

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
  node.figure = figure;
  return { node, draw: () => drawChart(node) };
}

function drawChart(node) {
  const options = { displayModeBar: false, responsive: true, doubleClick: "reset", showTips: false };
  return Plotly.react(node, node.figure.traces, node.figure.layout, options);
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

function listingCard({ title, caption: words, columns, rows, figures }) {
  const cell = (tag, value, i) => {
    const kind = figures.includes(i) ? "figure" : value.length < 30 ? "brief" : "";
    const made = element(tag, kind, value.tone ? badge(value) : typeof value.at === "number" ? timeLink(value) : value);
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
