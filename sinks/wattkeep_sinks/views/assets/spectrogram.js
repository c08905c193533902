// The spectrogram of the timeline: its figure, and the key to its colours.

// Colour is logarithmic, so that one large step does not hide every swing.
const DECADES_COLOURED = 1.5;
const HEAT = ["#10123a", "#46207a", "#952c80", "#e0566a", "#fca36b", "#fcf6b8"];
const EPISODES_NAMED = 3;

const roughWatts = (powerW) => {
  const [unit, per] = [["GW", 1e9], ["MW", 1e6], ["kW", 1e3]].find(([, from]) => powerW >= from) ?? ["W", 1];
  return `${+(powerW / per).toPrecision(3)} ${unit}`;
};
const roughHertz = (frequencyHz) => `${+frequencyHz.toPrecision(3)} Hz`;
const highestAmplitude = ({ amplitude_w }) => Math.max(...amplitude_w.map((row) => Math.max(...row)));

function heatKey(spectrogram) {
  const highestW = highestAmplitude(spectrogram);
  const bar = element("span", "heat");
  bar.style.background = `linear-gradient(to right, ${HEAT})`;
  const lowest = `±${roughWatts(highestW / 10 ** DECADES_COLOURED)} or less`;
  return element("p", "legend heat-key", lowest, bar, `±${roughWatts(highestW)}, log scale`);
}

function frequencyAxis(low, top, visible) {
  const steps = visible - low > 2.5 ? [1] : [1, 2, 5];
  const marksHz = [1e-3, 1e-2, 0.1, 1, 10, 100]
    .flatMap((decade) => steps.map((step) => step * decade))
    .filter((hz) => Math.log10(hz) <= visible);
  return { range: [low, top], tickvals: marksHz.map(Math.log10), ticktext: marksHz.map(roughHertz) };
}

// A frame round the episode, since a line along it would hide the very cells that it marks.
function markEpisodes(layout, timeline, halfHeight) {
  timeline.spectrogram.episodes.forEach(({ start, end, frequency_hz, source }, rank) => {
    const y = Math.log10(frequency_hz);
    layout.shapes.push({
      type: "rect", x0: moment(start), x1: moment(end), y0: y - halfHeight, y1: y + halfHeight,
      line: { color: "#ffffff", width: 1, dash: "dot" },
    });
    if (rank >= EPISODES_NAMED) return;
    const late = start - timeline.start > timeline.end - end;
    layout.annotations.push({
      x: moment(late ? end : start), xanchor: late ? "right" : "left", y: y + halfHeight, yanchor: "bottom",
      text: literal([roughHertz(frequency_hz), source].filter(Boolean).join(", ")),
      showarrow: false, font: { color: "#ffffff" }, bgcolor: `${HEAT[0]}b0`,
    });
  });
}

function spectrogramFigure(timeline) {
  const { edges_s, edges_hz, amplitude_w } = timeline.spectrogram;
  const y = edges_hz.map(Math.log10);
  const [low, visible] = [y[0], y.at(-1)];
  const top = visible + (visible - low) / 7;
  const layout = timeLayout(timeline, 220, frequencyAxis(low, top, visible));
  Object.assign(layout, { hovermode: "closest", plot_bgcolor: colour("rule") });
  for (const axis of [layout.xaxis, layout.yaxis]) Object.assign(axis, { showgrid: false, ticks: "" });
  // A gap that is shorter than a column is painted over it.
  layout.shapes = timeline.gaps.map(([start, end]) => ({ ...band(start, end, "rule", 1), layer: "above" }));
  layout.annotations.push({
    xref: "paper", x: 0.5, y: (visible + top) / 2, showarrow: false, font: { color: colour("ink") },
    text: `above ${+edges_hz.at(-1).toPrecision(2)} Hz: not assessed`,
  });
  markEpisodes(layout, timeline, (visible - low) / 20);

  const zmax = Math.log10(highestAmplitude(timeline.spectrogram));
  const zmin = zmax - DECADES_COLOURED;
  const eachCell = (of) => amplitude_w.map((row, i) => row.map((w) => (w === null ? null : of(w, i))));
  const trace = {
    type: "heatmap", x: edges_s.map(moment), y, zmin, zmax, showscale: false, hoverongaps: false,
    z: eachCell((w) => Math.max(Math.log10(w), zmin)),
    text: eachCell((w, i) => `±${roughWatts(w)} near ${roughHertz(Math.sqrt(edges_hz[i] * edges_hz[i + 1]))}`),
    colorscale: HEAT.map((ink, i) => [i / (HEAT.length - 1), ink]),
    hovertemplate: "%{text}<br>%{x}<extra></extra>",
  };
  return { traces: [trace], layout, legend: [], key: heatKey(timeline.spectrogram) };
}
