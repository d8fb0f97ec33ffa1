// Formatting, and the only functions that make elements. Strings always become text, never markup.

const byId = (id) => document.getElementById(id);

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  for (const child of children.flat(2)) if (child) made.append(child);
  return made;
}

const span = (className, ...children) => element("span", { class: className }, ...children);

/** Fills a select from [value, label] pairs, keeping its choice if that is still there. */
function setOptions(select, options, preferred) {
  const previous = select.value;
  select.replaceChildren(...options.map(([value, label]) => element("option", { value }, label)));
  const offered = (wanted) => options.some(([value]) => String(value) === String(wanted));
  select.value = [previous, preferred].find(offered) ?? options[0]?.[0];
}

const scales = [
  [["B", 1], ["KiB", 2 ** 10], ["MiB", 2 ** 20], ["GiB", 2 ** 30], ["TiB", 2 ** 40]],
  [["ns", 1], ["us", 1e3], ["ms", 1e6], ["s", 1e9]],
];

const scaleOf = (unit) => scales.find((steps) => steps.some(([name]) => name === unit));
/** Whether the unit is written differently from one value to the next, and so must stay beside each. */
const isScaled = (unit) => unit === "ratio" || scaleOf(unit) !== undefined;
const titleWithUnit = ({ title, unit }) => (unit && !isScaled(unit) ? `${title} (${unit})` : title);

function formatNumber(value, digits) {
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size < 1e-4 || size >= 1e12) return value.toExponential(1);
  return size >= 10 ** (digits - 1) ? value.toFixed(0) : value.toPrecision(digits);
}

function formatValue(value, unit, digits = unit === "" ? 4 : 3) {
  if (!Number.isFinite(value)) return "NaN";
  if (unit === "ratio") return `${formatNumber(100 * value, digits)}%`;
  const scale = scaleOf(unit);
  if (!scale || value === 0) return `${formatNumber(value, digits)} ${unit}`.trim();
  const amount = value * scale.find(([name]) => name === unit)[1];
  const [name, size] = scale.findLast(([, size]) => Math.abs(amount) >= size) ?? scale[0];
  return `${formatNumber(amount / size, digits)} ${name}`;
}

function formatChange(change) {
  if (!Number.isFinite(change)) return "";
  if (change >= 2) return `${formatNumber(change + 1, 3)}×`;
  return `${change < 0 ? "−" : "+"}${Math.abs(100 * change).toFixed(1)}%`;
}

const formatTime = (time) => new Date(1000 * time).toISOString().slice(0, 16).replace("T", " ");
const formatDay = (time) => formatTime(time).slice(0, 10);
const formatStatus = (status) => status.replaceAll("_", " ");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const commitLabel = (run) => run.commit.slice(0, 10) + (run.edited ? "+edits" : "");
const commitAddress = (run) => (run.link && run.commit ? run.link + encodeURIComponent(run.commit) : "");

function commitLink(run) {
  if (!run.commit) return null;
  const label = element("code", {}, commitLabel(run));
  return commitAddress(run) ? element("a", { href: commitAddress(run) }, label) : label;
}

/** Links to a cell's history go through the address, so they can be shared and outlive this report. */
const cellAddress = (cell) => `#${new URLSearchParams({ device: cell.device, cell: cell.name })}`;
const cellLink = (cell) => element("a", { href: cellAddress(cell) }, cell.name);

/** The first few items, with the others behind a fold that is only filled when it is opened. */
function folded(items, shown, render, summary = (count) => `${count} more`) {
  if (items.length <= shown) return [render(items)];
  const rest = element("details", {}, element("summary", {}, summary(items.length - shown)));
  rest.addEventListener("toggle", () => rest.append(render(items.slice(shown))), { once: true });
  return [shown > 0 && render(items.slice(0, shown)), rest];
}

/** A grid of four columns. */
const rowsOf = (rows) => element("div", { class: "rows" }, rows);

/** The last three columns of a row: the metric, its two values, and the change. */
function changeColumns(metric, before, after, change = relativeChange(before, after), interval = "") {
  return [
    span("", metric.title),
    span("", `${formatValue(before, metric.unit)} → ${formatValue(after, metric.unit)}`),
    span("", element("b", { class: isWorse(metric, before, after) ? "bad" : "good" }, formatChange(change)), span("quiet", interval)),
  ];
}
