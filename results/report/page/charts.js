// One cell's history, and the trade-offs between cells.

const themeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const palette = ["#4285f4", "#e8832a", "#1fa88f", "#d6508f", "#8b6ce0", "#b39b16", "#38a8d1", "#8c96a3"];

/** Replaces the charts in a container. Each is {title, note, config}. */
function drawCharts(container, charts) {
  for (const canvas of container.querySelectorAll("canvas")) Chart.getChart(canvas)?.destroy();
  container.replaceChildren();
  Object.assign(Chart.defaults, { color: themeColour("quiet"), borderColor: themeColour("line"), animation: false, maintainAspectRatio: false });
  Object.assign(Chart.defaults.font, { family: getComputedStyle(document.body).fontFamily, size: 11 });
  const canvases = charts.map(({ title, note }) => {
    const canvas = element("canvas", { role: "img", "aria-label": title });
    const caption = element("figcaption", {}, title, span("quiet", note));
    container.append(element("figure", {}, caption, element("div", { class: "plot" }, canvas)));
    return canvas;
  });
  charts.forEach(({ config }, i) => new Chart(canvases[i], config));
}

/** Axis options that put the ticks of a size on round numbers of KiB, MiB or GiB. */
const roundSizes = (metric) => (metric.unit !== "B" ? {} : {
  afterBuildTicks(axis) {
    const [, size] = scaleOf("B").findLast(([, size]) => axis.max >= size) ?? ["B", 1];
    const rough = (axis.max - axis.min) / size / 4;
    const decade = 10 ** Math.floor(Math.log10(rough));
    const step = size * decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
    const first = Math.ceil(axis.min / step);
    axis.ticks = [0, 1, 2, 3, 4].map((i) => ({ value: (first + i) * step })).filter(({ value }) => value <= axis.max);
  },
});

/** A plugin that draws vertical lines, each {x, colour, dashed}. */
const verticalLines = (lines) => ({
  id: "verticalLines",
  beforeDatasetsDraw({ ctx, chartArea, scales }) {
    ctx.save();
    for (const { x, colour, dashed } of lines) {
      Object.assign(ctx, { strokeStyle: themeColour(colour), lineWidth: 1.5 });
      ctx.setLineDash(dashed ? [3, 3] : []);
      ctx.beginPath();
      ctx.moveTo(scales.x.getPixelForValue(x), chartArea.top);
      ctx.lineTo(scales.x.getPixelForValue(x), chartArea.bottom);
      ctx.stroke();
    }
    ctx.restore();
  },
});

function historyChart(cell, series) {
  const metric = metrics[series.metric];
  const runAt = (entry) => runs[runsOf(cell)[entry]];
  const points = [...valuesOf(series)].map((y, x) => ({ x, y: Number.isFinite(y) ? y : NaN }));
  const breaks = new Map(series.breaks.map(({ entry, reason }) => [entry, reason]));
  const lines = [
    ...series.breaks.map(({ entry }) => ({ x: entry - 0.5, colour: "quiet", dashed: true })),
    ...cell.changes.filter((change) => change.metric === series.metric).map((change) => ({
      x: runsOf(cell).indexOf(change.run) - 0.5,
      colour: isWorse(metric, change.before, change.after) ? "bad" : "good",
    })),
  ];
  // The axis spans at least the floors, so that a change too small to matter looks small.
  const level = points.findLast(({ y }) => !Number.isNaN(y))?.y ?? 0;
  const margin = Math.max(2 * metric.floor * Math.abs(level), metric.absoluteFloor);
  const withinTwoDays = runAt(points.length - 1).time - runAt(0).time < 2 * day;
  const tickAt = (x) => runAt(x) && (withinTwoDays ? commitLabel(runAt(x)).slice(0, 7) || formatTime(runAt(x).time).slice(11) : formatDay(runAt(x).time));
  const colour = themeColour("accent");
  const config = {
    type: "line",
    data: { datasets: [{
      data: points, borderColor: colour, backgroundColor: colour, borderWidth: 1.25, pointRadius: points.length > 80 ? 0 : points.length > 20 ? 2 : 3, clip: false,
      segment: { borderColor: ({ p1DataIndex }) => (breaks.has(p1DataIndex) ? "transparent" : colour) },
    }] },
    plugins: [verticalLines(lines)],
    options: {
      interaction: { mode: "index", intersect: false },
      onClick(event, [point]) {
        if (point && commitAddress(runAt(point.index))) window.open(commitAddress(runAt(point.index)), "_blank", "noopener");
      },
      scales: {
        x: { type: "linear", min: -0.5, max: points.length - 0.5, grid: { display: false },
          ticks: { maxTicksLimit: 4, maxRotation: 0, precision: 0, includeBounds: false, callback: tickAt } },
        y: { ...roundSizes(metric), suggestedMin: level >= 0 ? Math.max(0, level - margin) : level - margin,
          suggestedMax: metric.unit === "ratio" ? Math.min(1, level + margin) : level + margin,
          ticks: { maxTicksLimit: 5, callback: (value) => formatValue(value, metric.unit) } },
      },
      plugins: { legend: { display: false }, tooltip: { displayColors: false, callbacks: {
        title: ([{ dataIndex }]) => `${commitLabel(runAt(dataIndex))}  ${formatTime(runAt(dataIndex).time)}`,
        label: ({ raw }) => formatValue(raw.y, metric.unit, 5),
        footer: ([{ dataIndex }]) => [runAt(dataIndex).subject.slice(0, 48), breaks.get(dataIndex)?.slice(0, 48)].filter(Boolean),
      } } },
    },
  };
  const remark = emulatorOf(cell, series.metric) ? `emulated by ${cell.emulator}` : `${metric.higher ? "higher" : "lower"} is better`;
  return { title: metric.title, note: `${formatValue(level, metric.unit)} · ${remark}`, config };
}

/** A cell's change points, changes of status and breaks in its conditions, the newest first. */
function eventRows(cell) {
  const runAt = (entry) => runsOf(cell)[entry];
  const breaks = groupBy(cell.series.flatMap((series) => series.breaks), ({ entry, reason }) => `${entry} ${reason}`);
  const events = [
    ...cell.changes.map((change) => [change.run, changeColumns(metrics[change.metric], change.before, change.after)]),
    ...cell.statuses.filter(({ entry, status }) => entry > 0 || status !== "ok").map(({ entry, status }) => [runAt(entry), [
      span("", "Status"),
      span("wide", element("b", { class: isFailure(status) ? "bad" : "good" }, formatStatus(status)),
        entry === cell.statuses.at(-1).entry && cell.message && ` ${cell.message}`),
    ]]),
    ...[...breaks.values()].map(([{ entry, reason }]) => [runAt(entry), [span("", "Conditions"), span("wide quiet", reason)]]),
  ];
  return newestFirst(events).map(([index, columns]) =>
    [span("", span("quiet", `${formatDay(runs[index].time)} `), commitLink(runs[index]), ` ${runs[index].subject}`), ...columns]);
}

function showHistory(cell) {
  const rows = eventRows(cell);
  byId("events").replaceChildren(rows.length > 0
    ? element("div", { class: "panel" }, folded(rows, 6, rowsOf))
    : element("p", { class: "quiet" }, `No change in ${counted(runsOf(cell).length, "run")}.`));
  drawCharts(byId("history-charts"), cell.series.map((series) => historyChart(cell, series)));
}

/** The points that no other beats on both axes. Lower is better on y. */
function frontier(points, higherX) {
  let lowest = Infinity;
  return [...points].sort((a, b) => (higherX ? b.x - a.x : a.x - b.x) || a.y - b.y)
    .filter(({ y }) => y < lowest && ((lowest = y), true));
}

/** What a cell's colour stands for. A format of llama.cpp's is no qmode, and an imported cell has only its name. */
function familyOf({ name, settings }) {
  if (settings.format) return settings.backend;
  return settings.qmode ?? (name.includes("/") ? name.split("/")[0] : "cells");
}

function tradeOffChart(shown, accuracy, cost) {
  // A float cell's KL is about 0, which has no place on a log axis.
  const lowest = metrics[accuracy].absoluteFloor / 10;
  const points = shown
    .filter((cell) => !emulatorOf(cell, cost))
    .map((cell) => ({ x: latestValue(cell, cost), y: Math.max(lowest, latestValue(cell, accuracy)), cell }))
    .filter(({ x, y }) => Number.isFinite(x) && Number.isFinite(y));
  if (points.length === 0) return null;
  const families = distinct(shown, familyOf);
  const datasets = [...groupBy(points, ({ cell }) => familyOf(cell))].map(([label, group]) => {
    const place = families.indexOf(label);
    const colour = palette[place % palette.length];
    const pointStyle = ["circle", "rectRot", "triangle"][Math.floor(place / palette.length) % 3];
    return { label, data: group, backgroundColor: `${colour}b0`, borderColor: colour, pointStyle, pointRadius: points.length > 150 ? 3 : 4.5, clip: false };
  });
  datasets.push({ data: frontier(points, metrics[cost].higher), showLine: true, borderColor: themeColour("quiet"),
    borderDash: [4, 4], borderWidth: 1, pointRadius: 0, pointHitRadius: 0, order: 1 });
  const valueOn = (metric, value) => formatValue(value, metrics[metric].unit);
  const axis = (metric, more) => ({ title: { display: true, text: metrics[metric].title },
    ticks: { maxTicksLimit: 7, maxRotation: 0, callback: (value) => valueOn(metric, value) }, ...more });
  const heights = points.map(({ y }) => y);
  const spansDecades = lowest > 0 && Math.max(...heights) > 30 * Math.min(...heights);
  const powersOfTen = {
    type: "logarithmic",
    suggestedMax: 1.3 * Math.max(...heights),
    ticks: { callback: (value) => (value.toExponential(2).startsWith("1.00") ? `${value < 1.5 * lowest ? "≤ " : ""}${+value.toPrecision(1)}` : null) },
  };
  const config = {
    type: "scatter",
    data: { datasets },
    options: {
      onClick(event, [hit]) {
        if (hit) location.hash = cellAddress(datasets[hit.datasetIndex].data[hit.index].cell);
      },
      scales: { x: axis(cost, roundSizes(metrics[cost])), y: axis(accuracy, spansDecades ? powersOfTen : {}) },
      plugins: {
        legend: { position: "bottom", labels: { usePointStyle: true, boxWidth: 7, boxHeight: 7, filter: (item) => item.text } },
        tooltip: { filter: (item) => item.dataset.label, callbacks: {
          label: ({ raw }) => `${raw.cell.name}: ${valueOn(cost, raw.x)}, ${valueOn(accuracy, latestValue(raw.cell, accuracy))}`,
        } },
      },
    },
  };
  return { title: metrics[cost].title, note: `best at the lower ${metrics[cost].higher ? "right" : "left"}`, config };
}

function showTradeOffs(shown) {
  const [accuracy, scored] = ["kl", "perplexity"].map(metricNamed)
    .map((metric) => [metric, shown.filter((cell) => Number.isFinite(latestValue(cell, metric)))])
    .find(([, having]) => having.length > 0) ?? [-1, []];
  const modelOf = (cell) => cell.settings.model ?? "";
  const models = distinct(scored, modelOf);
  setOptions(byId("model"), models.map((model) => [model, model]));
  byId("model-choice").hidden = models.length < 2;
  const ofModel = scored.filter((cell) => modelOf(cell) === byId("model").value);
  const charts = scored.length === 0 ? []
    : ["file_bytes", "decode_tok_s"].map((name) => tradeOffChart(ofModel, accuracy, metricNamed(name))).filter(Boolean);
  byId("trade-offs").hidden = charts.length === 0;
  drawCharts(byId("trade-off-charts"), charts);
}
