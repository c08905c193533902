// Plotly figures from the views. Each function gives { traces, layout, legend } and touches no DOM.

const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Plotly reads a subset of HTML in every label, so a name must be escaped to stay text.
const literal = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// With no zone in the text, Plotly shows a time as it is written: in UTC.
const moment = (unixS) => new Date(unixS * 1000).toISOString().slice(0, -1);
const clock = (unixS) => moment(unixS).slice(11, 19);

const WATTS = { tickformat: "~s", hoverformat: ".4~s", ticksuffix: "W" };
const HELD_POINTS = 300;
const LANE_ROWS = 12;
const SERIES_COLOURS = 8;
const LANE_ROW_PX = 23;

function baseLayout(height, xaxis, yaxis) {
  const axis = { gridcolor: colour("rule"), zeroline: false, automargin: false };
  return {
    height,
    margin: { l: 58, r: 6, t: 6, b: 26 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("muted") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    // On a touch screen a drag must scroll the page.
    dragmode: matchMedia("(hover: none)").matches ? false : "zoom",
    hovermode: "x unified",
    hoverlabel: {
      bgcolor: colour("card"),
      bordercolor: colour("rule"),
      font: { color: colour("ink") },
      align: "left",
      namelength: -1,
    },
    xaxis: { ...axis, showspikes: false, ticklabelstandoff: 4, ...xaxis },
    yaxis: { ...axis, fixedrange: true, nticks: 6, ticklabelstandoff: 4, ...yaxis },
    shapes: [],
    annotations: [],
  };
}

function band(start, end, name, opacity) {
  return {
    type: "rect", layer: "below", yref: "paper", y0: 0, y1: 1, x0: moment(start), x1: moment(end),
    fillcolor: colour(name), opacity, line: { width: 0 },
  };
}

// A line at one second, and its label.
function timeMark({ at, text, colour: ink }, place) {
  const x = moment(at);
  return [
    { type: "line", yref: "paper", y0: 0, y1: 1, x0: x, x1: x, line: { color: colour(ink), width: 1 } },
    {
      x, yref: "paper", xanchor: "left", ...place, text: literal(text), showarrow: false,
      font: { color: colour(ink) }, bgcolor: `${colour("card")}c0`,
    },
  ];
}

function timeLayout(timeline, height, yaxis) {
  const xaxis = {
    type: "date",
    range: [moment(timeline.start), moment(timeline.end)],
    hoverformat: "%Y-%m-%d %H:%M:%S UTC",
    tickangle: 0,
    tickformatstops: [
      { dtickrange: [null, 999], value: "%M:%S.%L" },
      { dtickrange: [999, 59e3], value: "%H:%M:%S" },
      { dtickrange: [59e3, 4 * 3600e3], value: "%H:%M" },
      { dtickrange: [4 * 3600e3, 86399e3], value: "%e %b %Hh" },
      { dtickrange: [86399e3, null], value: "%e %b" },
    ],
  };
  const layout = baseLayout(height, xaxis, yaxis);
  layout.shapes = timeline.gaps.map(([start, end]) => band(start, end, "muted", 0.12));
  return layout;
}

function dimmerBands(timeline) {
  const merged = [];
  for (const { start, end } of timeline.lanes.find((lane) => lane.name === "Dimmer")?.events ?? []) {
    const last = merged.at(-1);
    if (last && start <= last.end) last.end = Math.max(last.end, end);
    else merged.push({ start, end });
  }
  return merged.map(({ start, end }) => band(start, end, "dimmer", 0.07));
}

// Plotly answers a hover only near a point, so a long step is given points along its way.
function withHeldPoints(line) {
  if (!line.steps) return line;
  const everyS = Math.ceil((line.t.at(-1) - line.t[0]) / HELD_POINTS);
  const held = { t: [], y: [], steps: true };
  line.t.forEach((start, i) => {
    const end = line.y[i] === null ? start : line.t[i + 1] ?? start;
    for (let t = start; t === start || t < end; t += everyS) {
      held.t.push(t);
      held.y.push(line.y[i]);
    }
  });
  return held;
}

// A curve is { name, line, colour, width, dash, listed }. The legend is ours, so that it wraps.
function curves(layout, wanted) {
  const drawn = wanted.filter((curve) => curve.line.t.length);
  const traces = drawn.map(({ name, line: given, colour: ink, width = 1.8, dash = "solid" }) => {
    const line = withHeldPoints(given);
    // A line needs two points, so a reading between two gaps gets a dot.
    const alone = line.y.map((y, i) => y !== null && (line.y[i - 1] ?? line.y[i + 1] ?? null) === null);
    return {
      name: literal(name),
      x: line.t.map(moment),
      y: line.y,
      mode: alone.includes(true) ? "lines+markers" : "lines",
      marker: { size: alone.map((is) => (is ? 5 : 0)), opacity: 1, line: { width: 0 } },
      line: { color: colour(ink), width, dash, shape: line.steps ? "hv" : "linear" },
    };
  });
  return { traces, layout, legend: drawn.filter((curve) => curve.listed !== false) };
}

function limitCurves(limit, trigger) {
  const line = { ...limit, y: limit.y.map((y) => y && y * trigger) };
  const name = `trigger, ${+(trigger * 100).toFixed(1)}%`;
  return [
    { name, line, colour: "warning", width: 1.2, dash: "dot" },
    { name: "limit", line: limit, colour: "critical", width: 1.2, dash: "dash" },
  ];
}

// One outline for each unbroken run of stretches, and an unseen line that answers a hover.
function envelopeTraces(stretches) {
  const unbroken = [];
  for (const stretch of stretches) {
    if (unbroken.at(-1)?.at(-1).end === stretch.start) unbroken.at(-1).push(stretch);
    else unbroken.push([stretch]);
  }
  const edge = (run, side) => run.flatMap((each) => [each.start, each.end].map((t) => [moment(t), each[side]]));
  const outline = unbroken.flatMap((run) => [...edge(run, "high_w"), ...edge(run, "low_w").reverse(), [null, null]]);
  const unseen = { mode: "lines", line: { width: 0 } };
  return [
    {
      ...unseen, x: outline.map(([x]) => x), y: outline.map(([, y]) => y),
      fill: "toself", fillcolor: `${colour("swing")}40`, hoverinfo: "skip",
    },
    {
      ...unseen, name: "samples", x: stretches.map(({ start }) => moment(start)),
      y: stretches.map(({ high_w }) => high_w), customdata: stretches.map(({ low_w }) => low_w),
      hovertemplate: "%{customdata:.4~s}W to %{y}",
    },
  ];
}

function siteFigure(timeline) {
  const { power, partial, mean_7s, limit, envelope, ratings } = timeline.site;
  const layout = timeLayout(timeline, 220, WATTS);
  // The few seconds in which devices are still joining must not flatten the rest of the line.
  if (partial.t.length < power.t.length / 20) {
    const levels = [...power.y, ...envelope.map(({ low_w }) => low_w), ...limit.y.map((y) => y && y * timeline.trigger), ...(ratings?.y ?? [])];
    layout.yaxis.autorangeoptions = { clipmin: 0.97 * Math.min(...levels.filter((y) => y !== null)) };
  }
  layout.shapes.push(...dimmerBands(timeline));
  (timeline.marks ?? []).forEach((mark, i) => {
    const xanchor = mark.at - timeline.start > timeline.end - mark.at ? "right" : "left";
    const [shape, label] = timeMark(mark, { y: 0.5 - 0.1 * i, xanchor });
    layout.shapes.push(shape);
    layout.annotations.push(label);
  });
  const figure = curves(layout, [
    { name: "each second", line: power, colour: "faint", width: 1.2 },
    { name: "some devices silent", line: partial, colour: "muted", width: 1.2 },
    { name: "7 s mean", line: mean_7s, colour: "series-0", width: 2 },
    ...limitCurves(limit, timeline.trigger),
    ...(ratings ? [{ name: "MSB ratings", line: ratings, colour: "critical", width: 1.2, dash: "dash" }] : []),
  ]);
  if (envelope.length) {
    figure.traces.unshift(...envelopeTraces(envelope));
    figure.legend.unshift({ name: "lowest to highest sample", colour: "swing" });
  }
  return figure;
}

function devicesFigure(timeline) {
  const layout = timeLayout(timeline, 190, { tickformat: ".0%", hoverformat: ".1%" });
  layout.shapes.push(...dimmerBands(timeline));
  const whole = { t: [timeline.start, timeline.end], y: [1, 1], steps: false };
  return curves(layout, [
    ...timeline.devices.map(({ name, share }, i) => ({ name, line: share, colour: `series-${i}` })),
    ...limitCurves(whole, timeline.trigger),
  ]);
}

function capsFigure(timeline) {
  const wanted = timeline.caps.jobs.flatMap(({ name, cap, floor, draw }, i) => [
    { name, line: cap, colour: `series-${i}`, width: 2 },
    { name: `${name} floor`, line: floor, colour: `series-${i}`, dash: "dash", listed: false },
    { name: `${name} draws`, line: draw, colour: `series-${i}`, width: 1, dash: "dot", listed: false },
  ]);
  return curves(timeLayout(timeline, 180, WATTS), wanted);
}

// A name keeps the colour that it has in an earlier panel. Others take the unused colours first.
function seriesColours(names, earlier) {
  const free = Array.from({ length: SERIES_COLOURS }, (_, i) => (earlier.length + i) % SERIES_COLOURS)
    .filter((i) => !names.includes(earlier[i]));
  return names.map((name) => `series-${earlier.includes(name) ? earlier.indexOf(name) : free.shift()}`);
}

// One link is a tiny share of a plane, so the axis fits the loss and its labels keep their digits.
function capacityFigure(timeline, { worst }, earlier) {
  const lowest = Math.min(...worst.flatMap(({ capacity }) => capacity.y.filter((y) => y !== null)));
  const margin = 0.08 * Math.max(1 - lowest, 1e-4);
  const yaxis = { tickformat: ".3~%", hoverformat: ".4~%", nticks: 4, range: [lowest - margin, 1 + margin] };
  const colours = seriesColours(worst.map(({ name }) => name), earlier);
  const wanted = worst.map(({ name, capacity }, i) => ({ name, line: capacity, colour: colours[i] }));
  const figure = curves(timeLayout(timeline, 150, yaxis), wanted);
  figure.traces.reverse(); // Where lines meet, the worst lies on top.
  return figure;
}

// Each event takes the first row that is free, and in a crowd the one that is free soonest.
function packRows(events, shortestS) {
  const freeFrom = [];
  const rows = events.map(({ start, end }) => {
    let row = freeFrom.findIndex((from) => from <= start);
    if (row < 0) {
      row = freeFrom.length < LANE_ROWS ? freeFrom.length : freeFrom.indexOf(Math.min(...freeFrom));
    }
    freeFrom[row] = Math.max(freeFrom[row] ?? end, end, start + shortestS);
    return row;
  });
  return { rows, height: freeFrom.length };
}

function eventText({ label, detail, start, end, open }) {
  const lines = detail.match(/\S.{0,46}(?=\s|$)|\S{1,47}/g) ?? [];
  const ended = start === end ? `at ${clock(start)}` : `${clock(start)} to ${clock(end)}`;
  const when = open ? `from ${clock(start)}, still open` : ended;
  return [`<b>${literal(label)}</b>`, ...lines.map(literal), when].join("<br>");
}

function eventsFigure(timeline) {
  const shortestS = (timeline.end - timeline.start) / 300;
  const yaxis = { tickvals: [], ticktext: [], showgrid: false };
  let top = 0;
  const traces = timeline.lanes.map(({ name, events }) => {
    const { rows, height } = packRows(events, shortestS);
    const y = rows.map((row) => top + row);
    yaxis.tickvals.push(top);
    yaxis.ticktext.push(name);
    top += height + 0.45;
    return {
      type: "bar", orientation: "h", width: 0.86, y,
      base: events.map(({ start }) => moment(start)),
      x: events.map(({ start, end }) => 1000 * Math.max(end - start, shortestS)),
      marker: {
        color: events.map((event) => colour(event.colour)),
        line: { color: colour("card"), width: 0.5 },
        cornerradius: 3,
      },
      text: events.map(({ label }) => literal(label)),
      textposition: "inside", insidetextanchor: "start", textangle: 0,
      textfont: { color: colour("card"), size: 10 },
      hovertext: events.map(eventText), hoverinfo: "text",
    };
  });
  const layout = timeLayout(timeline, 36 + top * LANE_ROW_PX, { ...yaxis, range: [top - 0.7, -0.6] });
  Object.assign(layout, {
    barmode: "overlay", hovermode: "closest", uniformtext: { mode: "hide", minsize: 9 },
  });
  return { traces, layout, legend: [] };
}

function spectrumFigure({ frequency_hz, amplitude_w, fundamental_hz }) {
  const tickvals = [1e-3, 1e-2, 0.1, 1, 10].flatMap((decade) => [decade, 2 * decade, 5 * decade]);
  const xaxis = {
    type: "log", tickvals, tickformat: "~g", hoverformat: ".3~g", ticksuffix: " Hz",
    minorloglabels: "complete",
  };
  const layout = baseLayout(210, xaxis, { ...WATTS, rangemode: "tozero" });
  if (fundamental_hz) {
    layout.shapes.push({
      type: "line", yref: "paper", y0: 0, y1: 1, x0: fundamental_hz, x1: fundamental_hz,
      line: { color: colour("muted"), width: 1, dash: "dot" },
    });
    layout.annotations.push({
      x: Math.log10(fundamental_hz), y: 1, yref: "paper", yanchor: "top", xanchor: "right",
      xshift: -28, showarrow: false, font: { color: colour("ink"), size: 12 },
      text: `${fundamental_hz.toPrecision(3)} Hz`,
    });
  }
  const trace = {
    name: "amplitude", x: frequency_hz, y: amplitude_w, mode: "lines", fill: "tozeroy",
    line: { color: colour("swing"), width: 1.8 }, fillcolor: `${colour("swing")}22`,
  };
  return { traces: [trace], layout, legend: [] };
}
