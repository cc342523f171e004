// The profile, drawn by uPlot, and the colour map.

import { round } from "./slider.js";

const COLOURS = [[20, 24, 82], [38, 102, 168], [52, 176, 160], [190, 222, 84], [255, 250, 200]];
const byId = (id) => document.getElementById(id);

const holder = byId("profile");
const size = () => ({ width: holder.clientWidth || 600, height: innerWidth < 740 ? 170 : 280 });
const ticks = (_, values) => values.map((value) => round(value, 8));
const cell = (_, value) => (value == null ? "–" : round(value, 7));
const profile = new uPlot(
  {
    ...size(),
    scales: { x: { time: false } },
    axes: [{ values: ticks }, { values: ticks, size: 64 }],
    series: [
      { label: "x", value: cell },
      { label: "answer", stroke: "#1f5fbf", width: 2, value: cell },
      { label: "solver", stroke: "#c2571a", width: 2, dash: [6, 6], value: cell },
    ],
  },
  [[], [], []],
  holder,
);
new ResizeObserver(() => requestAnimationFrame(() => profile.setSize(size()))).observe(holder);
byId("map-scale").children[1].style.background =
  `linear-gradient(to right, ${COLOURS.map((rgb) => `rgb(${rgb})`)})`;

export function drawProfile(x, answer, solver) {
  profile.setData([x, Array.from(answer), solver ? Array.from(solver) : x.map(() => null)]);
}

/** `valueAt(column, row)` counts rows upwards. `marker` is a height from 0 to 1. */
export function drawMap({ columns, rows, valueAt, across, up, marker }) {
  const values = Array.from({ length: columns * rows }, (_, i) =>
    valueAt(i % columns, rows - 1 - Math.floor(i / columns)),
  );
  const least = values.reduce((a, b) => Math.min(a, b));
  const largest = values.reduce((a, b) => Math.max(a, b));
  const image = new ImageData(columns, rows);
  values.forEach((value, i) => {
    const place = (COLOURS.length - 1) * ((value - least) / (largest - least) || 0);
    const stop = Math.min(Math.floor(place), COLOURS.length - 2);
    for (let channel = 0; channel < 3; channel++) {
      const from = COLOURS[stop][channel];
      image.data[4 * i + channel] = from + (place - stop) * (COLOURS[stop + 1][channel] - from);
    }
    image.data[4 * i + 3] = 255;
  });

  const canvas = byId("map").querySelector("canvas");
  Object.assign(canvas, { width: columns, height: rows });
  const context = canvas.getContext("2d");
  context.putImageData(image, 0, 0);
  context.fillStyle = "#e0342b";
  context.fillRect(0, Math.round((rows - 1) * (1 - marker)), columns, 1);
  byId("map-across").textContent = across;
  byId("map-up").textContent = up;
  byId("map-scale").firstElementChild.textContent = round(least, 7);
  byId("map-scale").lastElementChild.textContent = round(largest, 7);
}
