// Wires the controls to the sections.

let flagged = new Set();

const deviceCells = () => cells.filter((cell) => cell.device === byId("device").value);

function matchingCells() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  return deviceCells().filter((cell) => words.every((word) => cell.name.toLowerCase().includes(word)));
}

function drawMatrix() {
  showHeatMap(matchingCells(), flagged);
  showTradeOffs(matchingCells());
}

function drawHistory() {
  showHistory(cells[byId("cell").value]);
}

function drawDevice() {
  const shown = deviceCells();
  const latest = runs[shown.reduce((run, cell) => Math.max(run, runsOf(cell).at(-1)), 0)];
  byId("latest").replaceChildren(span("quiet", `${latest.matrix} on ${shown[0].device}, ${formatTime(latest.time)} UTC `,
    commitLink(latest), ` ${latest.subject}`));
  flagged = showProblems(shown, shown[0].device);

  const measured = distinct(shown.flatMap((cell) => cell.series), (series) => series.metric).sort((a, b) => a - b);
  const fitsAllMetrics = shown.length <= 24 || varyingAxes(shown).length === 0;
  setOptions(byId("metric"), [["all", "all metrics"], ...measured.map((metric) => [metric, titleWithUnit(metrics[metric])])],
    fitsAllMetrics ? "all" : metricNamed("decode_tok_s"));
  const firstProblem = shown.find((cell) => cellAddress(cell) === byId("problems").querySelector(".rows a")?.getAttribute("href"));
  setOptions(byId("cell"), shown.map((cell) => [cell.index, cell.name]), (firstProblem ?? shown.find((cell) => cell.series.length > 0))?.index);
  drawMatrix();
  drawHistory();
}

function followAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const cell = cells.find(({ name, device }) => name === wanted.get("cell") && device === wanted.get("device"));
  if (!cell) return;
  if (byId("device").value !== cell.device) {
    byId("device").value = cell.device;
    drawDevice();
  }
  byId("cell").value = cell.index;
  drawHistory();
  byId("history").scrollIntoView();
}

function setDark(dark) {
  document.documentElement.classList.toggle("dark", dark);
  if (cells.length === 0 || !byId("cell").value) return;
  drawMatrix();
  drawHistory();
}

function start() {
  const systemDark = matchMedia("(prefers-color-scheme: dark)");
  setDark(systemDark.matches);
  systemDark.addEventListener("change", () => setDark(systemDark.matches));
  byId("theme").addEventListener("click", () => setDark(!document.documentElement.classList.contains("dark")));
  byId("footer").textContent =
    `${counted(cells.length, "cell")} and ${counted(runs.length, "run")}. Written ${formatTime(data.written)} UTC by assay report.`;

  const devices = distinct(cells, (cell) => cell.device);
  byId("device-choice").hidden = devices.length < 2;
  if (cells.length === 0) {
    for (const id of ["matrix", "history", "trade-offs"]) byId(id).hidden = true;
    byId("problems").append(element("h1", {}, "No results yet"));
    return;
  }
  const troubled = data.alerts.find((alert) => alert.state !== "fixed" && alert.mutedUntil <= data.written) ??
    cells.find((cell) => isFailure(statusOf(cell))) ?? cells.findLast((cell) => lastRunOf(cell) === runs.at(-1));
  setOptions(byId("device"), devices.map((device) => [device, device]), troubled?.device);
  byId("colour").querySelector("[value=baseline]").disabled = data.baselines.length === 0;

  byId("device").addEventListener("change", drawDevice);
  byId("cell").addEventListener("change", drawHistory);
  for (const id of ["search", "metric", "colour", "model"]) byId(id).addEventListener("input", drawMatrix);
  addEventListener("hashchange", followAddress);
  // A second click on the same link changes no address, but should still lead to the history.
  addEventListener("click", ({ target }) => target.closest("a")?.hash === location.hash && followAddress());
  drawDevice();
  showDevices();
  followAddress();
}

start();
