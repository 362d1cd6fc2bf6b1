"""The size of a large model's report, and how soon it answers a key in Chromium."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from measure import Bench, Row, output_of
from models import LARGE, export
from playwright.sync_api import Page, sync_playwright

# LAMB has the most steps of any optimizer. Sharding its state over four replicas makes it fit.
TRAINING = (
    "--target bow --type f16 --set model.partials=f16 --set model.available_memory=0.15 "
    "--dim batch=2 --dim seq=128 --micro-batches 32 --train lamb --loss cross_entropy --recompute "
    "--ipus 8 --replicas 4 --set opt.state_location=sharded --timing-only"
).split()
STAGES = [f"--stage=*.layer.{layer}" for layer in range(2, 21, 3)]
TYPED = "layer.1"

# A task that is queued from an animation frame runs once that frame has been painted.
TIME_EACH_KEY = """() => addEventListener('keydown', (key) => {
    window.answered = new Promise((done) =>
        requestAnimationFrame(() => setTimeout(() => done((performance.now() - key.timeStamp) / 1000))));
}, true)"""


def rows(bench: Bench) -> Iterator[Row]:
    model = export(bench, "BertForQuestionAnswering", "--train", **LARGE)
    report = bench.folder / "report.html"
    output_of(bench.command("model", model, *TRAINING, *STAGES, "--report", report))
    yield from rows_of(report, bench.repeats)


def rows_of(report: Path, repeats: int) -> Iterator[Row]:
    yield Row("The report of BERT-large's training on 8 IPUs", "5 MB", report.stat().st_size, 5e6, 1, "B")
    with sync_playwright() as playwright:
        names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
        # Without one of these, Playwright takes the browser that it installed.
        browser = playwright.chromium.launch(
            executable_path=next(filter(None, map(shutil.which, names)), None)
        )
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.goto(report.as_uri())
        page.evaluate(TIME_EACH_KEY)
        rounds = [type_in_the_filter(page) for _ in range(repeats)]
    slowest = max(min(times) for times in zip(*rounds, strict=True))
    yield Row("Its slowest key in the filter of steps", "100 ms", slowest, 0.1, 1)


def type_in_the_filter(page: Page) -> list[float]:
    """The seconds that each key takes, when a word is typed over a long table and then rubbed out."""
    page.click("#steps >> text=Show more")
    page.click("#steps input")
    times = []
    for key in [*TYPED, *["Backspace"] * len(TYPED)]:
        page.keyboard.press(key)
        times.append(page.evaluate("window.answered"))
    return times
