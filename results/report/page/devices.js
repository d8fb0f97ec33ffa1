// Devices side by side: each one's value in the cells that it shares with the first, and its ratio to that.

function ratioText({ before, after, low, high, verdict }) {
  if (verdict === "emulated") return "emulated";
  if (verdict === "unlike") return "unlike";
  const interval = low === null || low === high ? "" : ` (${formatNumber(1 + low, 3)} to ${formatNumber(1 + high, 3)})`;
  return `${formatNumber(1 + relativeChange(before, after), 3)}×${interval}`;
}

function deviceColumn(row, unit) {
  if (!row) return element("td", {});
  const tone = { worse: "bad", better: "good" }[row.verdict] ?? "quiet";
  return element("td", { title: row.note }, formatValue(row.after ?? NaN, unit), " ", span(tone, ratioText(row)));
}

function drawDeviceTable() {
  const metric = metrics[byId("device-metric").value];
  const columns = data.devices.map(({ rows }) => new Map(rows.filter((row) => row.metric === metric.name).map((row) => [row.cell, row])));
  const rows = [...new Map(columns.flatMap((column) => [...column]))].map(([cell, { before }]) =>
    element("tr", {}, element("th", { scope: "row" }, cell), element("td", {}, formatValue(before ?? NaN, metric.unit)),
      columns.map((column) => deviceColumn(column.get(cell), metric.unit))));
  const titles = ["", data.devices[0].first, ...data.devices.map(({ device }) => device)];
  byId("device-table").replaceChildren(element("table", {},
    element("thead", {}, element("tr", {}, titles.map((title) => element("th", { scope: "col" }, title)))),
    element("tbody", {}, rows)));
}

function deviceRemarks({ first, device, accuracyDiffers, notes }) {
  return [
    accuracyDiffers.length > 0 &&
      element("p", { class: "bad" }, `Accuracy differs between ${first} and ${device} in ${accuracyDiffers.join(", ")}.`),
    ...notes.map((note) => element("p", { class: "quiet" }, `${device}: ${note}`)),
  ].filter(Boolean);
}

function showDevices() {
  const compared = new Set(data.devices.flatMap(({ rows }) => rows.map((row) => row.metric)));
  const offered = metrics.map((metric, index) => [index, metric.title]).filter(([index]) => compared.has(metrics[index].name));
  byId("devices").hidden = offered.length === 0;
  if (offered.length === 0) return;
  setOptions(byId("device-metric"), offered, metricNamed("decode_tok_s"));
  byId("device-metric").addEventListener("input", drawDeviceTable);
  byId("device-remarks").replaceChildren(...data.devices.flatMap(deviceRemarks));
  drawDeviceTable();
}
