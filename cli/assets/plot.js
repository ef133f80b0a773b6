// Draws each element that has `data-plot` with uPlot. The server's `plot.rs` defines the data.

/**
 * @typedef {"time" | "seconds" | "millicores" | "bytes" | "fraction"} Unit
 * @typedef {"area" | "line" | "dashed" | "limit"} Shape
 * @typedef {{name: string, ink: string, shape: Shape, values: (number | null)[]}} Series
 * @typedef {{x: number, ink: string, name: string}} Mark
 * @typedef {{x: Unit, y: Unit, xs: number[], series: Series[], marks: Mark[]}} Plot
 */

const HEIGHT = 190;
const FONT = "11px Inter, system-ui, sans-serif";
/** A limit further than this above all else would flatten the plot. */
const LIMIT_IN_VIEW = 2.5;
const MIB = 2 ** 20;

/** @param {number} number */
const short = (number) => Number(number.toPrecision(3));

/** @type {Record<Unit, (value: number) => string>} */
const FORMATS = {
  time: (at) =>
    new Date(at * 1000).toLocaleString([], {
      weekday: "short",
      hour: "2-digit",
      minute: "2-digit",
      hourCycle: "h23",
    }),
  seconds: (count) => `${short(count)} s`,
  millicores: (count) =>
    count && count < 1000 ? `${Math.round(count)}m` : `${short(count / 1000)}`,
  bytes: (count) =>
    count < 1024 * MIB
      ? `${short(count / MIB)}${count ? "Mi" : ""}`
      : `${short(count / 1024 / MIB)}Gi`,
  fraction: (share) => `${short(share * 100)}%`,
};

/** @type {Map<HTMLElement, uPlot>} */
const plots = new Map();

const resizes = new ResizeObserver((entries) => {
  for (const { target, contentRect } of entries) {
    const plot = plots.get(/** @type {HTMLElement} */ (target));
    if (contentRect.width) plot?.setSize({ width: contentRect.width, height: HEIGHT });
  }
});

/**
 * Resolves a class of the style sheet to a colour, since a canvas knows no variables.
 * @param {string} ink
 */
function colour(ink, opacity = 1) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.className = ink;
  probe.style.color = `rgb(from var(--ink) r g b / ${opacity})`;
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

/** @param {Plot} plot */
function highest({ y, series }) {
  /** @param {Series[]} some */
  const values = (some) => some.flatMap((one) => one.values.map((value) => value ?? 0));
  const rest = Math.max(...values(series.filter((one) => one.shape !== "limit")));
  const inView = values(series).filter((value) => value <= rest * LIMIT_IN_VIEW);
  return Math.max(...inView, { fraction: 0.05, bytes: MIB }[/** @type {string} */ (y)] ?? 4) * 1.1;
}

/**
 * @param {uPlot} chart
 * @param {Mark[]} marks
 */
function drawMarks(chart, marks) {
  const { ctx, bbox } = chart;
  const size = 4 * devicePixelRatio;
  ctx.save();
  ctx.lineWidth = devicePixelRatio;
  ctx.setLineDash([]);
  for (const mark of marks) {
    const x = Math.round(chart.valToPos(mark.x, "x", true)) + 0.5;
    if (x < bbox.left) continue;
    ctx.strokeStyle = colour(mark.ink, 0.65);
    ctx.fillStyle = colour(mark.ink);
    ctx.stroke(new Path2D(`M${x} ${bbox.top}v${bbox.height}`));
    ctx.fill(new Path2D(`M${x} ${bbox.top}l${size} ${-1.6 * size}h${-2 * size}z`));
  }
  ctx.restore();
}

/**
 * @param {Unit} unit
 * @returns {uPlot.Axis}
 */
function axis(unit) {
  const line = { stroke: colour("grid"), width: 1 };
  const common = { stroke: colour("request"), font: FONT, grid: line, ticks: { show: false } };
  if (unit === "time") {
    const [day, clock] = ["{WWW} {D}", "{HH}:{mm}"];
    const values = [
      [86400, day],
      [60, clock],
      [1, `${clock}:{ss}`],
    ];
    return { ...common, values, space: 64, size: 26 };
  }
  const powers = Array.from({ length: 28 }, (_, power) => 2 ** (power + 16));
  const incrs = unit === "bytes" ? { incrs: powers } : {};
  return { ...common, ...incrs, values: (_, splits) => splits.map(FORMATS[unit]) };
}

/**
 * @param {Plot} plot
 * @returns {uPlot.Series[]}
 */
function lines({ x, y, series }) {
  /** @type {(unit: Unit) => uPlot.Series.Value} */
  const value = (unit) => (_, amount) => (amount == null ? "" : FORMATS[unit](amount));
  const label = { time: "Time", seconds: "Second" }[/** @type {string} */ (x)] ?? "Limit";
  const own = series.map(({ name, ink, shape }) => ({
    label: name,
    value: value(y),
    stroke: colour(ink),
    width: shape === "area" ? 1.25 : 1.5,
    fill: shape === "area" ? colour(ink, 0.18) : undefined,
    dash: { dashed: [6, 4], limit: [2, 3] }[/** @type {string} */ (shape)]?.map(
      (it) => it * devicePixelRatio,
    ),
    paths: x === "time" ? uPlot.paths.stepped?.({ align: 1 }) : undefined,
    points: { show: false },
  }));
  return [{ label, value: value(x) }, ...own];
}

/** @param {HTMLElement} element */
function draw(element) {
  /** @type {Plot} */
  const plot = JSON.parse(element.dataset.plot ?? "");
  const last = Math.max(...plot.xs, ...plot.marks.map((mark) => mark.x));
  /** @type {uPlot.Options} */
  const options = {
    width: element.clientWidth || 300,
    height: HEIGHT,
    padding: [10, 14, 0, 0],
    scales: {
      x: { time: plot.x === "time", range: [plot.xs[0], last] },
      y: { range: [0, Math.min(highest(plot), plot.y === "fraction" ? 1 : Infinity)] },
    },
    axes: [
      { size: 26, ...axis(plot.x) },
      { ...axis(plot.y), size: 52 },
    ],
    series: lines(plot),
    cursor: { y: false, drag: { x: false, y: false } },
    hooks: { draw: [(chart) => drawMarks(chart, plot.marks)] },
  };
  plots.set(element, new uPlot(options, [plot.xs, ...plot.series.map((it) => it.values)], element));
  resizes.observe(element);
}

/** @param {(element: HTMLElement) => boolean} isGone */
function discard(isGone) {
  for (const [element, plot] of plots) {
    if (!isGone(element)) continue;
    plot.destroy();
    plots.delete(element);
    resizes.unobserve(element);
  }
}

export function drawPlots() {
  discard((element) => !element.isConnected);
  for (const element of document.querySelectorAll("[data-plot]")) {
    if (element instanceof HTMLElement && !plots.has(element)) draw(element);
  }
}

/** Draws all anew, in the colours of another theme. */
export function repaintPlots() {
  discard(() => true);
  drawPlots();
}
