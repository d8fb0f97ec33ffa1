// The data that report.cpp wrote, and questions about it. The page's scripts share one module scope.

const data = JSON.parse(document.getElementById("data").textContent);
const { runs, metrics, cells } = data;
const runsById = new Map(runs.map((run, index) => [run.id, index]));
const baselineRuns = new Set(data.baselines.map((id) => runsById.get(id)));

cells.forEach((cell, index) => Object.assign(cell, { index, changes: [] }));
for (const change of data.changes) {
  // JSON has no infinity, which stands for a measured NaN and lies on the metric's bad side.
  const worst = metrics[change.metric].higher ? -Infinity : Infinity;
  change.before ??= worst;
  change.after ??= worst;
  cells[change.cell].changes.push(change);
}

function unpack(base64, Type) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Type(bytes.buffer);
}

/** The index into `runs` of each of a cell's entries. */
function runsOf(cell) {
  return (cell.unpacked ??= unpack(cell.runs, Uint32Array));
}

/** A series' value at each entry; NaN where there was none. */
function valuesOf(series) {
  return (series.unpacked ??= unpack(series.values, Float32Array));
}

const seriesOf = (cell, metric) => cell.series.find((series) => series.metric === metric);
const metricNamed = (name) => metrics.findIndex((metric) => metric.name === name);
const statusOf = (cell) => cell.statuses.at(-1).status;
const isFailure = (status) => status !== "ok" && status !== "skipped";
/** What stood in for the hardware, if this metric is one of the cell's timings. */
const emulatorOf = (cell, metric) => (metrics[metric]?.timed ? cell.emulator : "");
const lastRunOf = (cell) => runs[runsOf(cell).at(-1)];

function latestValue(cell, metric) {
  const series = seriesOf(cell, metric);
  return series ? valuesOf(series).at(-1) : NaN;
}

/** The value in the run before, or in the baseline; NaN when there is none, or it is unlike the latest. */
function earlierValue(cell, metric, against) {
  const series = seriesOf(cell, metric);
  if (!series || emulatorOf(cell, metric)) return NaN;
  const values = valuesOf(series);
  const entry = against === "baseline"
    ? runsOf(cell).findLastIndex((run) => baselineRuns.has(run))
    : values.findLastIndex((value, i) => i < values.length - 1 && !Number.isNaN(value));
  return entry < 0 || series.breaks.some((at) => at.entry > entry) ? NaN : values[entry];
}

const relativeChange = (before, after) => (before === after ? 0 : (after - before) / Math.abs(before));
const isWorse = (metric, before, after) => (metric.higher ? after < before : after > before);
const differs = (metric, before, after) =>
  Math.abs(after - before) > Math.max(metric.absoluteFloor, metric.floor * Math.abs(before));

/** A Map from each key to its items, in the order they first appear. */
function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const distinct = (items, keyOf) => [...groupBy(items, keyOf).keys()];
