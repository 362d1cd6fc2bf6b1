"""The HTML report, in real Chromium. What a user looks at is tested light and dark, and wide and narrow."""

import json
import subprocess

import pytest
from conftest import BINARY, ROOT

TAG = "</script><img src=x onerror=alert(1)>"
DIGITS = str(ROOT / "examples/models/digits.onnx")
INFERENCE = ["model", DIGITS, "--dim=batch=4", "--set=target.tiles=32", "--timing-only"]
TRAINING = [
    *INFERENCE,
    "--train=adam",
    "--loss=cross_entropy",
    "--recompute",
    "--ipus=2",
    "--micro-batches=40",
]
WEIGHTS = {f"w{number}": [64] for number in range(480)}
LAMB = ["optimizer", "p.json", "--kind=lamb", "--set=target.tiles=16"]

every_look = pytest.mark.parametrize("look", ["light-1366", "dark-1366", "light-390", "dark-390"])


def program(elements):
    return {
        "format": 1,
        "tensors": {
            TAG: {"type": "f32", "shape": [elements], "mapping": {"tile": 5}},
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


def working(cycles):
    vertices = [{"tile": tile, "cycles": count} for tile, count in enumerate(cycles)]
    return {"format": 1, "program": [{"op": "execute", "vertices": vertices}]}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Runs a command once for all the looks. It gives the report's address and the JSON that was printed."""
    known = {}

    def write(arguments, content, exit_code):
        key = json.dumps([arguments, content])
        if key not in known:
            folder = tmp_path_factory.mktemp("report")
            (folder / "p.json").write_text(json.dumps(content))
            command = [BINARY, *arguments, "--report=r.html", "--json"]
            done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", timeout=300)
            assert done.returncode == exit_code, done.stderr
            known[key] = (folder / "r.html").as_uri(), json.loads(done.stdout)
        return known[key]

    return write


@pytest.fixture
def look():
    return "light-1366"


@pytest.fixture
def report(written, chromium, look):
    """Opens a command's report. No test may leave a console message, an error or a request."""
    scheme, width = look.split("-")
    viewport = {"width": int(width), "height": 768}
    page = chromium.new_page(viewport=viewport, color_scheme=scheme, has_touch=True)
    noise = []
    for event in ["console", "pageerror", "dialog"]:
        page.on(event, lambda what: noise.append(what))
    page.on("request", lambda request: request.url.endswith("/r.html") or noise.append(request))

    def load(content, *flags, command=("run", "p.json"), exit_code=0):
        address, summary = written([*command, *flags], content, exit_code)
        page.goto(address)
        assert noise == []
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        text = page.text_content("main")
        assert not any(word in text for word in ["NaN", "undefined", "null", "Infinity", "[object"])
        return page, summary

    yield load
    page.close()
    assert noise == []


def column(page, title, section="steps", part="tbody"):
    place = page.locator(f"#{section} th").all_text_contents().index(title)
    return page.locator(f"#{section} {part} td:nth-child({place + 1})").all_text_contents()


def figures(page, *where):
    return [int(text.replace(",", "") or 0) for text in column(page, *where)]


def tile_colours(page):
    return page.eval_on_selector_all("#chip rect", "rects => rects.map(rect => getComputedStyle(rect).fill)")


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
    assert figures(page, "Critical") == cycles[::-1]
    page.click("#steps >> text=Critical")
    assert figures(page, "Critical") == cycles
    page.click("#steps >> text=Imbalance")
    ratios = column(page, "Imbalance")
    assert ratios == sorted(ratios, key=lambda text: -float(text[:-1]))
    page.fill("#steps input", "UNEVEN")
    assert (column(page, "Step"), column(page, "Imbalance")) == (["uneven"], ["1.50×"])


def test_the_map_is_coloured_by_memory_or_by_busy_time(report):
    page, _ = report(program(20000))
    heats = "rects => rects.map(rect => Number(rect.style.fill.match(/([\\d.]+)%/)?.[1] ?? 0))"
    memory = page.eval_on_selector_all("#chip rect", heats)
    page.click("text=Busy time")
    busy = page.eval_on_selector_all("#chip rect", heats)
    assert (memory.index(max(memory)), busy.index(max(busy))) == (5, 0)


@every_look
def test_a_program_that_does_not_fit_is_told_what_to_change(report):
    page, failure = report(program(200000), exit_code=3)
    excess = failure["memory"]["max_tile_bytes"] - failure["memory"]["limit_bytes"]
    assert f"Tile 5 needs {excess:,} bytes more" in page.inner_text("#out-of-memory")
    assert TAG in page.inner_text("#out-of-memory")
    assert page.is_visible("#live") and not page.is_visible("#phases")
    remedy = failure["error"]["message"].rsplit("; ", 1)[1].replace("`", "").lower()
    assert remedy in page.inner_text("#remedies").lower()
    page, _ = report(program(200000), "--allow-oversize")
    assert remedy.split(", or pass")[0] in page.inner_text("#remedies").lower()
    assert "--allow-oversize" not in page.inner_text("#remedies") and page.is_visible("#phases")


@every_look
def test_an_oversize_optimizer_gets_the_flags_that_its_error_gives(report):
    adam, weights = ["optimizer", "p.json", "--kind=adam", "--set=target.tiles=4"], {"w": [200000]}
    _, failure = report(weights, command=adam, exit_code=3)
    page, _ = report(weights, "--allow-oversize", command=adam)
    priced = zip(failure["memory"]["suggestions"], failure["memory"]["suggestion_cycles"], strict=True)
    changes = [f"{change} ({cycles:,} cycles)".replace("`", "") for change, cycles in priced]
    assert page.locator("#remedies li").all_inner_texts() == changes != []


def test_python_saves_the_remedy_too(tmp_path):
    import ipusim

    small = {"target.tiles": 4, "target.tile_bytes": 16000}
    result = ipusim.model(DIGITS, dims={"batch": 4}, ipus=2, params=small, allow_oversize=True)
    result.save_report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "`--type f16`" in page and '"--dim batch=4"' in page


@every_look
def test_each_tile_that_is_too_full_is_shown_with_its_tensors(report):
    places = {"first": (9, 220000), "second": (700, 210000), "third": (2, 200000)}
    tensors = {
        name: {"type": "f32", "shape": [elements], "mapping": {"tile": tile}}
        for name, (tile, elements) in places.items()
    }
    page, _ = report({"format": 1, "tensors": tensors, "program": []}, exit_code=3)
    assert "3 of 1,472 tiles" in page.inner_text("#out-of-memory")
    for text, (name, (tile, _)) in zip(
        page.locator(".overfull").all_inner_texts(), places.items(), strict=True
    ):
        assert text.startswith(f"Tile {tile} needs")
        assert [other for other in places if other in text] == [name]


@every_look
def test_a_busy_chip_and_an_idle_one_look_different(report):
    def busy_time(cycles):
        page, _ = report(working(cycles))
        page.click("text=Busy time")
        return tile_colours(page), page.inner_text("#chip .key")

    busy, busy_key = busy_time([100000] + [99900] * 1471)
    idle, idle_key = busy_time([100000] + [300] * 999)
    assert busy[0] == idle[0]
    assert all(one != other for one, other in zip(busy[1:], idle[1:], strict=True))
    lightness = [float(colour.split("(")[1].split()[0]) for colour in (busy[0], busy[1], idle[1])]
    assert abs(lightness[0] - lightness[1]) < 0.01 and abs(lightness[0] - lightness[2]) > 0.3
    assert idle[999] != idle[1000]
    assert "Idle throughout: 0 of 1,472" in busy_key and "Idle throughout: 472 of 1,472" in idle_key


@every_look
def test_a_long_table_folds_again_and_a_key_draws_one_page(report):
    page, _ = report(WEIGHTS, command=LAMB)
    rows = page.locator("#steps tbody tr")
    first_page = rows.count()
    assert not page.is_visible("#steps >> text=Show fewer")
    page.click("#steps >> text=Show more")
    assert rows.count() > first_page
    page.click("#steps >> text=Show fewer")
    assert rows.count() == first_page
    page.click("#steps >> text=Show more")
    page.locator("#steps input").press_sequentially("w4")
    assert rows.count() == first_page and all("w4" in name for name in column(page, "Step"))
    page.fill("#steps input", "<nothing>")
    assert rows.count() == 0 and "No name contains “<nothing>”" in page.inner_text("#steps")


@every_look
def test_steps_are_added_up_by_op_and_by_the_filter(report):
    page, summary = report(WEIGHTS, command=LAMB)

    def cycles(is_wanted):
        return sum(step["critical_cycles"] for step in summary["steps"] if is_wanted(step["name"]))

    by_op = dict(zip(column(page, "Op", "ops"), figures(page, "Cycles", "ops"), strict=True))
    assert sum(by_op.values()) == summary["cycles"]["total"]
    assert by_op["accumulate_m"] == cycles(lambda name: name.endswith("/accumulate_m"))
    assert figures(page, "Critical", "steps", "tfoot") == [summary["cycles"]["total"]]
    page.fill("#steps input", "norm")
    assert figures(page, "Critical", "steps", "tfoot") == [cycles(lambda name: "norm" in name)]


def test_a_name_that_stands_in_two_places_is_still_no_op(report):
    def each_weight(label):
        op = {"op": "execute", "name": label, "vertices": [{"tile": 0, "cycles": 100}]}
        body = [{"op": "sequence", "name": f"w{number}", "body": [op]} for number in range(9)]
        return {"op": "sequence", "name": f"all_{label}", "body": body}

    page, _ = report({"format": 1, "program": [each_weight("add"), each_weight("descend")]})
    assert sorted(column(page, "Op", "ops")) == ["add", "descend"]


@every_look
@pytest.mark.parametrize("content, command", [(WEIGHTS, LAMB), (None, TRAINING)], ids=["lamb", "model"])
def test_nothing_is_cut_off_or_too_small_to_read(report, content, command):
    page, _ = report(content, command=command)
    overflows = page.eval_on_selector_all(
        ".scroll", "all => all.map(box => box.scrollWidth - box.clientWidth)"
    )
    assert set(overflows) == {0}
    heights = page.eval_on_selector_all(
        "svg text:not([transform])", "all => all.map(text => text.getBoundingClientRect().height)"
    )
    assert min(heights) >= 11
    name, cycles = (page.locator(f"#steps tbody td:nth-child({place})").first for place in (1, 2))
    assert name.is_visible() and cycles.is_visible()
    assert cycles.inner_text() == column(page, "Critical")[0]


@pytest.mark.parametrize("look", ["light-390", "dark-390"])
def test_a_narrow_table_gives_its_other_columns_when_asked(report):
    page, _ = report(program(20000))
    assert not page.is_visible("#steps >> text=Imbalance")
    page.tap("#steps >> text=All columns")
    assert page.is_visible("#steps >> text=Imbalance")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@every_look
def test_a_tiles_figures_come_by_touch_and_by_keyboard(report):
    page, _ = report(program(20000))
    page.locator("#chip rect").nth(1).tap()
    assert page.inner_text("#chip .readout").startswith("Tile 1\n")
    page.press("#chip .chart", "ArrowLeft")
    assert page.inner_text("#chip .readout").startswith("Tile 0\n")
    page.fill("#chip input", "1471")
    assert page.inner_text("#chip .readout").startswith("Tile 1471\n")
    page.press("#live .chart", "End")
    assert page.inner_text("#live .readout").startswith("uneven\n")
    page.press("#traffic .chart", "ArrowRight")
    assert "to tiles 0:32" in page.inner_text("#traffic .readout")


@every_look
def test_the_heading_and_the_title_have_the_file_and_the_settings(report):
    for flags in ["--set steps=2", "--set steps=3 --set target.tiles=16 --target bow"]:
        page, _ = report({**program(2000), "params": {"steps": 1}}, *flags.split())
        assert page.text_content("h1") == f"p.json {flags}"
        assert page.title().startswith(f"p.json {flags}")


@every_look
def test_a_model_opens_with_its_rate_and_then_its_own_sections(report):
    page, summary = report(None, command=TRAINING)
    assert all(part in page.title() for part in ["digits.onnx", "--dim batch=4", "--train adam", "--ipus 2"])
    assert page.locator(".card > :first-child").all_inner_texts()[:3] == ["Rate", "Latency", "Share of peak"]
    rate, _, share = page.locator(".card b").all_inner_texts()[:3]
    assert f"Trust: {summary['model']['trust']}." in page.inner_text("header")
    assert rate == f"{summary['model']['samples_per_second']:,.0f}"
    assert share == f"{summary['model']['peak_share']:.1%}"
    sections = page.eval_on_selector_all("section:not(#warnings)", "all => all.map(section => section.id)")
    assert sections[:7] == ["modules", "ops", "timeline", "ipus", "kinds", "live", "chip"]


@every_look
def test_modules_fold_and_add_up(report):
    page, summary = report(None, command=INFERENCE)
    while (opened := page.locator("#modules [aria-expanded=true]")).count():
        opened.last.tap()
    folded = dict(zip(column(page, "Module", "modules"), figures(page, "Cycles", "modules"), strict=True))
    assert sum(folded.values()) == summary["cycles"]["total"]
    inside = [step for step in summary["steps"] if step["name"].split("/")[0] == "blocks.1"]
    assert folded["blocks.1"] == sum(step["critical_cycles"] for step in inside)

    page.press("#modules button:text-is('blocks.1')", "Enter")
    assert {"conv", "norm"} <= set(column(page, "Module", "modules")) - set(folded)
    assert sum(figures(page, "Cycles", "modules")) == sum(folded.values()) + folded["blocks.1"]
    page.keyboard.press("Enter")
    assert column(page, "Module", "modules") == list(folded)


def test_kinds_of_op_are_split_by_pass(report):
    page, summary = report(None, "--train=adam", "--loss=cross_entropy", "--recompute", command=INFERENCE)
    page.click("#ops >> text=Show more")
    assert {"conv", "norm", "matmul", "update"} <= set(column(page, "Op", "ops"))
    assert sum(figures(page, "Cycles", "ops")) == summary["cycles"]["total"]
    for title in ["Forward", "Recomputed", "Backward"]:
        own = [step for step in summary["steps"] if title.lower() in step["name"].split("/")]
        assert sum(figures(page, title, "ops")) == sum(step["critical_cycles"] for step in own) > 0


@every_look
def test_the_timeline_follows_micro_batches_through_the_stages(report):
    page, summary = report(None, "--ipus=2", "--micro-batches=3", "--io=none", command=INFERENCE)
    assert f"{summary['cycles']['total']:,} cycles" in page.text_content("#timeline svg")
    bars = []
    for _ in range(page.locator("#timeline rect").count()):
        page.press("#timeline .chart", "ArrowRight")
        bars.append(page.inner_text("#timeline .readout").split("\n")[0])
    order = [(0, 0), (0, 1), (1, 0), (0, 2), (1, 1), (1, 2)]
    expected = [f"IPU {stage}: stage {stage}, micro-batch {number}" for stage, number in order]
    assert [bar for bar in bars if "stage" in bar] == expected

    page, _ = report(None, command=TRAINING)
    assert "more rounds" in page.inner_text("#timeline") and "backward stage" in page.inner_text("#timeline")


@every_look
def test_each_ipu_has_its_memory_by_kind_over_time_and_by_tile(report):
    page, summary = report(None, command=TRAINING)
    sizes = [f"{ipu['max_tile_bytes'] / 1024:.1f} KiB" for ipu in summary["ipus"]]
    assert page.locator("#kinds .bars > :nth-child(3n)").all_inner_texts() == sizes
    assert "activations" in page.inner_text("#kinds .legend")
    for number, size in enumerate(sizes):
        page.tap(f"#choose-ipu >> text=IPU {number}")
        assert all(f"of IPU {number}" in page.inner_text(f"#{name}") for name in ["live", "chip", "fullest"])
        assert size in page.text_content("#live svg") and size in page.inner_text("#chip .key")


@pytest.mark.parametrize("flags, exit_code", [([], 3), (["--allow-oversize"], 0)], ids=["refused", "timed"])
def test_a_model_that_does_not_fit_shows_its_tiles_and_a_remedy(report, flags, exit_code):
    small = ["--dim=batch=4", "--set=target.tiles=4", "--set=target.tile_bytes=16000", "--ipus=2"]
    page, summary = report(None, *small, *flags, command=["model", DIGITS], exit_code=exit_code)
    fullest = summary["memory"]["fullest"]
    assert page.inner_text(".overfull h3").startswith(f"Tile {fullest['tile']} of IPU {fullest['ipu']} needs")
    assert "--" in page.inner_text("#remedies li") and page.is_visible("#kinds")


def test_an_empty_program_in_light_and_dark(report):
    page, _ = report({"format": 1, "program": []}, "--set", "target.tiles=4")
    backgrounds = []
    for scheme in ["light", "dark"]:
        page.emulate_media(color_scheme=scheme)
        backgrounds.append(
            page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/))")
        )
    assert backgrounds[0] > 200 and backgrounds[1] < 50


def test_counts_past_what_a_float_holds_are_exact(report):
    page, summary = report(working([2**60 + 2]))
    total = [summary["cycles"]["total"]]
    assert float(total[0]) != total[0]
    assert (
        figures(page, "Critical")
        == figures(page, "Slowest")
        == figures(page, "Critical", "steps", "tfoot")
        == total
    )
