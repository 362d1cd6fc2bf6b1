"""The HTML report, in real Chromium."""

import pytest

TAG = "</script><img src=x onerror=alert(1)>"


def program(elements):
    return {
        "tensors": {
            TAG: {"type": "f32", "shape": [elements], "mapping": {"tile": 3}},
            "y": {"type": "f32", "shape": [elements]},
        },
        "program": [
            {"op": "scaled_add", "name": "<b>add", "dst": TAG, "src": "y", "scale": 0.5},
            {
                "op": "execute",
                "name": "uneven",
                "vertices": [{"tile": 0, "cycles": 90000}, {"tile": 1, "cycles": 30000}],
            },
        ],
    }


@pytest.fixture
def report(simulate, chromium, tmp_path):
    """Opens a program's report. No test may leave a console message, an error or a request."""
    address = (tmp_path / "r.html").as_uri()
    page = chromium.new_page(viewport={"width": 1366, "height": 768})
    noise = []
    for event in ["console", "pageerror", "dialog"]:
        page.on(event, lambda what: noise.append(what))
    page.on("request", lambda request: request.url == address or noise.append(request))

    def load(program, *flags, exit_code=0):
        summary, _ = simulate(program, "--report", "r.html", *flags, exit_code=exit_code)
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert not any(
            word in page.inner_text("main") for word in ["NaN", "undefined", "null", "Infinity", "[object"]
        )
        return page, summary

    yield load
    page.close()
    assert noise == []


def column(page, number):
    return page.locator(f"#steps td:nth-child({number})").all_inner_texts()


def test_it_shows_the_run_and_names_stay_text(report):
    page, summary = report(program(20000))
    assert f"{summary['cycles']['total']:,}" in page.inner_text("header")
    assert TAG in page.inner_text("#fullest") and "<b>add" in page.inner_text("#steps")
    assert page.locator("img").count() == 0
    corners = page.eval_on_selector_all(
        "#chip rect", "rects => rects.map(r => [r.x, r.y].map(n => n.baseVal.value))"
    )
    assert len(set(map(tuple, corners))) == 1472
    for section in ["phases", "evidence", "advice", "live", "traffic", "transfers"]:
        assert page.is_visible(f"#{section}")
    page.locator("#chip rect").nth(3).hover()
    assert page.inner_text("#tip").startswith("Tile 3\n")


def test_steps_sort_and_filter(report):
    page, summary = report(program(20000))
    cycles = sorted(step["critical_cycles"] for step in summary["steps"])
    assert column(page, 4) == [f"{count:,}" for count in reversed(cycles)]
    page.click("#steps >> text=Critical")
    assert column(page, 4) == [f"{count:,}" for count in cycles]
    page.click("#steps >> text=Imbalance")
    assert column(page, 8) == sorted(column(page, 8), key=lambda text: -float(text[:-1]))
    page.fill("#steps input", "UNEVEN")
    assert (column(page, 1), column(page, 8)) == (["uneven"], ["1.50×"])


def test_the_map_is_coloured_by_memory_or_by_busy_time(report):
    page, _ = report(program(20000))
    hottest = "rects => rects.findIndex(rect => rect.style.fill.includes('100'))"
    assert page.eval_on_selector_all("#chip rect", hottest) == 3
    page.click("text=Busy time")
    assert page.eval_on_selector_all("#chip rect", hottest) == 0


def test_a_program_that_does_not_fit_has_one_too(report):
    page, failure = report(program(200000), exit_code=3)
    excess = failure["memory"]["max_tile_bytes"] - failure["memory"]["limit_bytes"]
    assert f"Tile 3 needs {excess:,} bytes more" in page.inner_text("#out-of-memory")
    assert TAG in page.inner_text("#fullest")
    assert page.is_visible("#live") and not page.is_visible("#phases")


def test_an_empty_program_in_light_and_dark(report):
    page, _ = report({"program": []}, "--set", "target.tiles=4")
    backgrounds = []
    for scheme in ["light", "dark"]:
        page.emulate_media(color_scheme=scheme)
        backgrounds.append(
            page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/))")
        )
    assert backgrounds[0] > 200 and backgrounds[1] < 50


def test_counts_past_what_a_float_holds_are_exact(report):
    page, summary = report({"program": [{"op": "execute", "vertices": [{"tile": 0, "cycles": 2**60 + 2}]}]})
    assert float(summary["cycles"]["total"]) != summary["cycles"]["total"]
    assert column(page, 4) == column(page, 6) == [f"{summary['cycles']['total']:,}"]
