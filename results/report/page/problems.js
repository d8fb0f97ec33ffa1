// What broke, and the commit behind it: nightly's alerts, then failing cells, then unconfirmed changes.

const day = 86400;

/** Leaves out the cells that their matrix has not run for a week. */
function currentCells(shown) {
  const newest = new Map(runs.map((run) => [run.matrix, 0]));
  for (const run of shown.map(lastRunOf)) newest.set(run.matrix, Math.max(newest.get(run.matrix), run.time));
  return shown.filter((cell) => lastRunOf(cell).time > newest.get(lastRunOf(cell).matrix) - 7 * day);
}

function card({ tone, badge, run, title, note, cause, rows }) {
  const heading = element("div", { class: "card-title" },
    span("badge", badge), run && commitLink(run), span("subject", title), span("quiet", note));
  return element("article", { class: `card ${tone}` },
    heading, cause && element("p", {}, cause), folded(rows, 4, (some) => rowsOf(some.map((row) => row()))));
}

const failureColumns = (cell) => [
  element("b", { class: "bad" }, formatStatus(statusOf(cell))),
  span("wide", [cell.stage, cell.message].filter(Boolean).join(": ")),
];

function alertRow(alert, cell) {
  const name = cell ? cellLink(cell) : span("", alert.cell);
  if (alert.metric === "status" && cell && statusOf(cell) !== "ok") return [name, ...failureColumns(cell)];
  if (alert.before === null) return [name, span("", alert.metric), span("wide", alert.cause.split("\n")[0])];
  const metric = metrics[metricNamed(alert.metric)] ?? { title: alert.metric, unit: "" };
  const bounded = alert.low !== null && alert.high !== null && alert.low !== alert.high;
  const interval = bounded ? ` (${formatChange(alert.low)} to ${formatChange(alert.high)})` : "";
  return [name, ...changeColumns(metric, alert.before, alert.after ?? NaN, alert.effect ?? NaN, interval)];
}

/** One card for each culprit, or for each run whose alerts have none; the newest first. */
function alertCards(alerts, cellsByName, tone, badgeOf) {
  return [...groupBy(alerts, (alert) => alert.culprit || alert.firstRun).values()].reverse().map((group) => () => {
    const [first] = group;
    const raised = runs[runsById.get(first.firstRun)];
    const seen = raised ? `, first seen ${formatDay(raised.time)}${first.culprit ? "" : ` at ${commitLabel(raised)}`}` : "";
    return card({
      tone,
      badge: badgeOf(first),
      run: { commit: first.culprit, link: (raised ?? runs.at(-1))?.link },
      title: first.culprit ? first.subject : "No culprit found yet",
      note: counted(distinct(group, (alert) => alert.cell).length, "cell") + seen,
      cause: group.find((alert) => alert.cause)?.cause,
      rows: group.map((alert) => () => alertRow(alert, cellsByName.get(alert.cell))),
    });
  });
}

/** The entry since which a cell has failed without a break. */
function failingSince(cell) {
  return cell.statuses[cell.statuses.findLastIndex(({ status }) => !isFailure(status)) + 1].entry;
}

const newestFirst = (groups) => [...groups].sort(([a], [b]) => b - a);

function failureCards(failing) {
  const groups = groupBy(failing, (cell) => runsOf(cell)[failingSince(cell)]);
  return newestFirst(groups).map(([run, group]) => () => card({
    tone: "bad",
    badge: "failing",
    run: runs[run],
    title: runs[run].subject,
    note: `${counted(group.length, "cell")}, since ${formatDay(runs[run].time)}; not bisected`,
    rows: group.map((cell) => () => [cellLink(cell), ...failureColumns(cell)]),
  }));
}

/** The changes for the worse of the last 30 days that nothing has undone or replaced. */
function standingRegressions(cell) {
  const latest = new Map(cell.changes.map((change) => [change.metric, change]));
  return [...latest.values()].filter((change) =>
    isWorse(metrics[change.metric], change.before, change.after) &&
    runs[change.run].time > lastRunOf(cell).time - 30 * day);
}

function suspectCards(changes) {
  return newestFirst(groupBy(changes, (change) => change.run)).map(([run, group]) => () => {
    const previous = runs[group[0].previousRun];
    const place = !previous.commit ? "" : previous.commit === runs[run].commit
      ? "; between two runs of this commit" : `; last good at ${commitLabel(previous)}`;
    return card({
      tone: "warn",
      badge: "unconfirmed",
      run: runs[run],
      title: runs[run].subject,
      note: `${counted(distinct(group, (change) => change.cell).length, "cell")}, since ${formatDay(runs[run].time)}${place}`,
      rows: group.map((change) => () =>
        [cellLink(cells[change.cell]), ...changeColumns(metrics[change.metric], change.before, change.after)]),
    });
  });
}

const problemKey = (cellName, metricName) => JSON.stringify([cellName, metricName]);

function headline(regressions, failing, suspects) {
  const parts = [
    regressions > 0 && counted(regressions, "regression"),
    failing > 0 && counted(failing, "failing cell"),
    suspects > 0 && counted(suspects, "unconfirmed change"),
  ].filter(Boolean);
  return parts.length > 0 ? element("h1", {}, parts.join(", ")) : element("h1", { class: "good" }, "Nothing is broken");
}

/** Draws the section, and returns the problemKey of each metric that it flags. */
function showProblems(shown, device) {
  const cellsByName = new Map(shown.map((cell) => [cell.name, cell]));
  const alerts = data.alerts.filter((alert) => alert.device === device);
  const fixed = alerts.filter((alert) => alert.state === "fixed");
  const unfixed = alerts.filter((alert) => alert.state !== "fixed");
  const muted = unfixed.filter((alert) => alert.mutedUntil > data.written);
  const open = unfixed.filter((alert) => alert.mutedUntil <= data.written);
  const alerted = new Set(unfixed.map((alert) => problemKey(alert.cell, alert.metric)));

  const current = currentCells(shown);
  const failing = current.filter((cell) => isFailure(statusOf(cell)) && !alerted.has(problemKey(cell.name, "status")));
  const keyOf = (change) => problemKey(cells[change.cell].name, metrics[change.metric].name);
  const suspects = current.flatMap(standingRegressions).filter((change) => !alerted.has(keyOf(change)));

  const regressionCards = alertCards(open, cellsByName, "bad", (alert) => alert.state);
  const unconfirmedCards = suspectCards(suspects);
  const render = (cards) => element("div", {}, cards.map((make) => make()));
  const settled = [
    ...alertCards(muted, cellsByName, "quiet", (alert) => `muted until ${formatDay(alert.mutedUntil)}`),
    ...alertCards(fixed, cellsByName, "good", () => "fixed"),
  ];
  byId("problems").replaceChildren(element("div", {},
    headline(regressionCards.length, failing.length, unconfirmedCards.length),
    folded([...regressionCards, ...failureCards(failing), ...unconfirmedCards], 4, render),
    folded(settled, 0, render, (count) => `${count} muted or fixed`)));
  return new Set([...open.map((alert) => problemKey(alert.cell, alert.metric)), ...suspects.map(keyOf)]);
}
