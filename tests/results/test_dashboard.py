"""Opens `assay report` in headless Chromium, offline."""

import csv
import shutil
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

HOSTILE = "</script><img src=x onerror=alert(1)><!-- \"'&amp;"
NIGHTS = 30
SLOW_FROM = 20


def nightly_rows(cell, size, kl, slows):
    for night in range(NIGHTS):
        rate = (80 if slows and night >= SLOW_FROM else 100) + night % 3 / 2
        subject = HOSTILE if night == SLOW_FROM else f"Night {night}"
        for metric, value in [("decode_tok_s", rate), ("file_bytes", size), ("kl", kl)]:
            yield [1_800_000_000 + 86400 * night, f"commit{night:02}", subject, cell, metric, value]


@pytest.fixture(scope="module")
def history(assay, tmp_path_factory):
    """A database of three cells, of which one slowed and has a hostile name."""
    folder = tmp_path_factory.mktemp("history")
    with (folder / "nightly.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["time", "commit", "subject", "cell", "metric", "value"])
        writer.writerows(nightly_rows("tiny/int8", 4e6, 0.001, slows=False))
        writer.writerows(nightly_rows("tiny/4w", 2e6, 0.1, slows=False))
        writer.writerows(nightly_rows(HOSTILE, 3e6, 0.5, slows=True))
    assay("import", "nightly.csv", cwd=folder)
    return folder / "assay.db"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def dashboard(assay, browser, history, tmp_path):
    """Opens the report of the history, as changed by some SQL. Fails on any error, dialog or request."""
    troubles = []
    context = browser.new_context(offline=True)
    expect.set_options(timeout=60_000)

    def open_report(sql="", *flags, color_scheme="light"):
        shutil.copy(history, tmp_path)
        with closing(sqlite3.connect(tmp_path / "assay.db")) as connection:
            connection.executescript("UPDATE runs SET repository = 'git@example.org:team/assay.git';" + sql)
        assay("report", "--out", "report.html", *flags, cwd=tmp_path)
        address = (tmp_path / "report.html").as_uri()
        page = context.new_page()
        page.emulate_media(color_scheme=color_scheme)
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        page.on("request", lambda request: request.url != address and troubles.append(request.url))
        page.goto(address, timeout=120_000)
        return page

    yield open_report
    context.close()
    assert troubles == []


def alert_sql(state="new", muted_until=0):
    return f"""INSERT INTO alerts SELECT NULL, 'nightly', 'imported', 'tiny/4w', 'decode_tok_s', '{state}', uuid, uuid,
               {muted_until}, 100, 94, -0.06, -0.07, -0.05, '<b>attention</b> grew', 'abcdef0123456',
               'Hoist the mask', '' FROM runs ORDER BY id DESC LIMIT 1;"""


def chart(page, selector):
    """The points of each of a chart's datasets."""
    return page.evaluate(
        "canvas => Chart.getChart(canvas).data.datasets.map((set) => set.data.map(({x, y}) => [x, y]))",
        page.locator(selector).element_handle(),
    )


def test_opens_on_the_culprit(dashboard):
    page = dashboard(alert_sql())
    expect(page.locator("h1")).to_have_text("1 regression, 1 unconfirmed change")
    card = page.locator(".card").first
    expect(card).to_be_in_viewport()
    for text in ["Hoist the mask", "<b>attention</b> grew", "tiny/4w", "−6.0% (−7.0% to −5.0%)"]:
        expect(card).to_contain_text(text)
    expect(card.locator("a").first).to_have_attribute("href", "https://example.org/team/assay/commit/abcdef0123456")
    expect(page.locator(".tile.flagged")).to_have_count(2)


@pytest.mark.parametrize("sql", [alert_sql("fixed"), alert_sql(muted_until=2**36)], ids=["fixed", "muted"])
def test_settled_alerts_are_folded_away(dashboard, sql):
    page = dashboard(sql, "--filter", "^tiny")
    expect(page.locator("h1")).to_have_text("Nothing is broken")
    page.get_by_text("1 muted or fixed").click()
    expect(page.locator(".card")).to_contain_text("Hoist the mask")


def test_shows_since_when_a_cell_fails(dashboard):
    page = dashboard(
        """UPDATE results SET status = 'out_of_memory', stage = 'export' WHERE name = 'tiny/4w' AND run > 28;
           DELETE FROM readings WHERE result IN (SELECT id FROM results WHERE status != 'ok');"""
    )
    expect(page.locator(".card").first).to_contain_text("commit28")
    expect(page.locator(".tile.failed").first).to_have_text("out of memory")


def test_hostile_names_stay_text(dashboard):
    page = dashboard()
    expect(page.locator(".card .subject")).to_have_text(HOSTILE)
    page.locator("#cell").select_option(label="tiny/4w")
    page.locator(".card .rows a").click()
    expect(page.locator("#cell option:checked")).to_have_text(HOSTILE)
    expect(page.locator("#events")).to_contain_text(f"commit20 {HOSTILE}")
    expect(page.locator("img")).to_have_count(0)


def test_a_tile_leads_to_its_history(dashboard):
    page = dashboard()
    page.get_by_label("Filter cells").fill("int8")
    expect(page.locator(".tile")).to_have_text(["0.00100", "101", "3.81 MiB"])
    page.locator(".tile").first.click()
    expect(page.locator("#events")).to_have_text(f"No change in {NIGHTS} runs.")
    assert chart(page, "#history [aria-label=Decode]") == [[[night, 100 + night % 3 / 2] for night in range(NIGHTS)]]


def test_axes_become_columns_and_colour_can_follow_the_baseline(dashboard):
    page = dashboard(
        """UPDATE cells SET settings = json_object('kv', 'mode' || id);
           INSERT INTO baselines SELECT NULL, 'nightly', 'imported', uuid, '', '', 0 FROM runs WHERE id = 3;"""
    )
    page.locator("#metric").select_option(label="Decode (tok/s)")
    page.locator("#colour").select_option("baseline")
    expect(page.locator("#heat-map thead th")).to_have_text(["", "mode1", "mode2", "mode3"])
    expect(page.locator(".tile")).to_have_text(["+0.0%", "+0.0%", "−19.8%"])


def test_the_frontier_leaves_out_a_beaten_cell(dashboard):
    *families, frontier = chart(dashboard(), "#trade-offs [aria-label='File size']")
    assert sum(map(len, families)) == 3
    assert [size for size, _ in frontier] == [2e6, 4e6]


def test_follows_the_colour_scheme_and_its_button(dashboard):
    page = dashboard(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 25)")
    page.get_by_role("button").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_fits_a_phone(dashboard):
    page = dashboard(alert_sql())
    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_first_run_is_drawn(dashboard):
    page = dashboard("PRAGMA foreign_keys = ON; DELETE FROM runs WHERE id > 1;")
    inside = """canvas => {
        const chart = Chart.getChart(canvas), {x, y} = chart.getDatasetMeta(0).data[0];
        return chart.isPointInArea({x, y});
    }"""
    assert page.locator("#history canvas").first.evaluate(inside)


def test_says_when_there_is_nothing(dashboard):
    expect(dashboard("", "--matrix", "other").locator("h1")).to_have_text("No results yet")


def test_devices_stand_side_by_side_and_an_emulator_is_labelled(dashboard):
    page = dashboard(
        """INSERT INTO conditions (id, device, os, threads, text, method, reference, emulator)
             VALUES (101, 'phone', '', 0, '', '', '', ''), (102, 'qemu', '', 0, '', '', '', 'qemu-aarch64');
           INSERT INTO results
             SELECT results.id + 1000 * conditions.id, run, cell, conditions.id, status, name, '', '', ''
             FROM results, conditions WHERE conditions.id > 100;
           INSERT INTO readings SELECT result + 1000 * conditions.id, metric, value / 2
             FROM readings, conditions WHERE conditions.id > 100;"""
    )
    row = page.locator("#device-table tr", has_text="tiny/4w")
    expect(row.locator("td").nth(1)).to_contain_text("0.500× (0.4")
    expect(row.locator("td").nth(2)).to_contain_text("emulated")
    expect(page.locator("#device-remarks")).to_contain_text("Accuracy differs between imported and phone")
    page.select_option("#device", "qemu")
    expect(page.locator("#heat-map .tile", has_text="emulated")).to_have_count(3)
