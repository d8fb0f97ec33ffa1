// The matrix as a heat map: every metric of each cell, or one metric with some axes across the columns.

const columnAxes = ["backend", "kv", "dtype"];

const varyingAxes = (shown) => columnAxes.filter((axis) => distinct(shown, (cell) => cell.settings[axis]).length > 1);

/** A function that gives a cell's name, less the parts that all share and those that `axes` stand for. */
function rowLabeller(shown, axes) {
  const partsOf = (cell) => cell.name.split("/");
  const shared = partsOf(shown[0]).filter((part) => shown.every((cell) => partsOf(cell).includes(part)));
  return (cell) => {
    const inColumn = axes.flatMap((axis) => [cell.settings[axis], axis + cell.settings[axis]]);
    const parts = partsOf(cell).filter((part) => !inColumn.includes(part));
    return parts.filter((part) => !shared.includes(part)).join(" / ") || parts.join(" / ") || cell.name;
  };
}

/** Places each value: {row, column, cell, metric}. */
function layOut(shown, chosen) {
  if (chosen === "all") {
    const labelOf = rowLabeller(shown, []);
    const measured = distinct(shown.flatMap((cell) => cell.series), (series) => series.metric).sort((a, b) => a - b);
    const columns = measured.length > 0 ? measured : [-1];
    return shown.flatMap((cell) =>
      columns.map((metric) => ({ row: labelOf(cell), column: metrics[metric] ? titleWithUnit(metrics[metric]) : "Status", cell, metric })));
  }
  const metric = Number(chosen);
  const axes = varyingAxes(shown);
  const labelOf = rowLabeller(shown, axes);
  const columnOf = (cell) => axes.map((axis) => cell.settings[axis] ?? "–").join("\n") || metrics[metric].title;
  return shown.map((cell) => ({ row: labelOf(cell), column: columnOf(cell), cell, metric }));
}

/** From a metric to a function that places a value between its best (0) and its worst (1), on a log scale. */
function valueScales(tiles) {
  return new Map([...groupBy(tiles, (tile) => tile.metric)].map(([metric, group]) => {
    const values = group.filter(({ cell }) => !emulatorOf(cell, metric)).map(({ cell }) => latestValue(cell, metric)).filter(Number.isFinite).sort((a, b) => a - b);
    // A float cell's KL of almost 0 would otherwise take up the whole scale.
    const least = Math.max(values[0], values.at(-1) / 1e4);
    const position = values[0] >= 0 && least > 0 ? (value) => Math.log(Math.max(value, least)) : (value) => value;
    const [low, high] = [position(values[0]), position(values.at(-1))];
    // Values within a few floors of each other get much the same shade.
    const range = Math.max(high - low, Math.abs(position(values.at(-1) * (1 + 10 * metrics[metric].floor)) - high));
    const share = (value) => 0.5 + (position(value) - (low + high) / 2) / range;
    return [metric, (value) => (metrics[metric].higher ? 1 - share(value) : share(value))];
  }));
}

const tinted = (colour, share) => `--tint: var(--${colour}); --strength: ${Math.round(5 + 45 * share)}%`;

/** A tile's text and colour. */
function shade({ cell, metric: index }, colouring, scale) {
  const metric = metrics[index];
  const value = latestValue(cell, index);
  if (emulatorOf(cell, index)) return { text: "emulated", style: "" };
  if (colouring === "value") {
    const badness = Number.isFinite(value) ? scale(value) : 1;
    return { text: formatValue(value, isScaled(metric.unit) ? metric.unit : "", metric.unit ? 3 : 4), style: Number.isNaN(badness) ? "" : tinted("accent", 1 - badness) };
  }
  const before = earlierValue(cell, index, colouring);
  const change = relativeChange(before, value);
  const fullStrength = 0.2;
  const colour = isWorse(metric, before, value) ? "bad" : "good";
  return {
    text: formatChange(change) || "n/a",
    style: differs(metric, before, value) ? tinted(colour, Math.min(1, Math.abs(change) / fullStrength)) : "",
  };
}

function tileLink(tile, colouring, scale, flagged) {
  const { cell, metric } = tile;
  const status = statusOf(cell);
  const value = latestValue(cell, metric);
  const measured = !Number.isNaN(value);
  const { text, style } = measured ? shade(tile, colouring, scale) : { text: status === "ok" ? "·" : formatStatus(status), style: "" };
  const lines = [cell.name, measured && `${metrics[metric].title}: ${formatValue(value, metrics[metric].unit)}`,
    cell.emulator && `Emulated by ${cell.emulator}`, status !== "ok" && `${formatStatus(status)}: ${cell.message}`];
  const link = element("a", { class: "tile", href: cellAddress(cell), style, title: lines.filter(Boolean).join("\n") }, text);
  if (!measured) link.classList.add(isFailure(status) ? "failed" : "empty");
  else if (isFailure(status) || flagged.has(problemKey(cell.name, metrics[metric].name))) link.classList.add("flagged");
  return link;
}

function showLegend(colouring) {
  const mixed = (colour) => `color-mix(in srgb, var(--${colour}) 50%, var(--panel))`;
  const stops = colouring === "value" ? ["var(--panel)", mixed("accent")] : [mixed("bad"), "var(--panel)", mixed("good")];
  byId("legend").replaceChildren(
    "worse", element("span", { class: "ramp", style: `background: linear-gradient(90deg, ${stops})` }), "better. ",
    colouring === "value" ? "" : "Changes under the floor are grey, and one run's timing is noisy. ",
    "A red outline marks a problem listed above. Click a tile for its history.");
}

function showHeatMap(shown, flagged) {
  const colouring = byId("colour").value;
  showLegend(colouring);
  if (shown.length === 0) return byId("heat-map").replaceChildren(element("p", { class: "quiet" }, "No cell matches."));
  const tiles = layOut(shown, byId("metric").value);
  const shares = valueScales(tiles.filter((tile) => metrics[tile.metric]));
  const columns = distinct(tiles, (tile) => tile.column);
  const rows = [...groupBy(tiles, (tile) => tile.row)].map(([label, inRow]) => {
    const byColumn = groupBy(inRow, (tile) => tile.column);
    const linksIn = (column) => (byColumn.get(column) ?? []).map((tile) => tileLink(tile, colouring, shares.get(tile.metric), flagged));
    return element("tr", {}, element("th", { scope: "row", title: label }, label),
      columns.map((column) => element("td", {}, linksIn(column))));
  });
  const head = element("tr", {}, element("th", {}), columns.map((column) => element("th", { scope: "col" }, column)));
  byId("heat-map").replaceChildren(element("table", {}, element("thead", {}, head), element("tbody", {}, rows)));
}
