"""Holds whole models to the rates measured on silicon. With `BLESS=1` it writes the manual's page on them."""

import csv
import json
import math
import os
import re
import shlex
import statistics
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import ROOT, command
from measured_models import MODELS

# The largest median and worst errors, in percent. Blessing does not move them.
BOUNDS = {
    ("ResNet-50", "inference"): (3, 13),
    ("BERT", "inference"): (10, 22),
    ("ResNet-50", "training"): (10, 17),
    ("BERT", "training"): (10, 15),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measured")
    for name, build in MODELS.items():
        (folder / f"{name}.onnx").write_bytes(build().SerializeToString())
    return folder


@pytest.fixture(scope="module")
def rows(folder):
    def predict(row):
        flags = [*shlex.split(row["flags"]), "--allow-oversize", "--threads", "1", "--json"]
        summary = json.loads(command("model", folder / f"{row['model']}.onnx", *flags))
        measured, predicted = float(row["samples_per_second"]), summary["model"]["samples_per_second"]
        return {
            **row,
            "kind": "BERT" if row["model"].startswith("bert") else "ResNet-50",
            "measured": measured,
            "predicted": predicted,
            "error": 100 * (predicted / measured - 1),
            "memory": summary["memory"]["max_tile_bytes"] / summary["memory"]["limit_bytes"],
        }

    with (ROOT / "tests/data/model-rates.csv").open() as table, ThreadPoolExecutor(2) as threads:
        return list(threads.map(predict, csv.DictReader(table)))


def median_and_worst(rows, kind=None, task=None):
    errors = [
        abs(row["error"]) for row in rows if kind in (None, row["kind"]) and task in (None, row["task"])
    ]
    return len(errors), statistics.median(errors), max(errors)


def summary_line(title, *figures):
    return "| {} | {} | {:.1f}% | {:.1f}% |".format(title, *figures)


def tables(rows):
    groups = [(f"{kind} {task}", kind, task) for kind, task in BOUNDS]
    groups += [(f"All {task}", None, task) for task in ("inference", "training")]
    sources = list(dict.fromkeys(row["source"] for row in rows))
    return [
        "| Group | Rows | Median error | Worst |\n|---|--:|--:|--:|",
        *(summary_line(title, *median_and_worst(rows, *group)) for title, *group in groups),
        "\n![Predicted against measured](images/model-accuracy.svg)\n",
        "| Row | Chip | Software | Measured | Predicted | Error | Fullest tile | Use | Source |",
        "|---|---|---|--:|--:|--:|--:|---|--:|",
        *(
            f"| `{row['id']}` | {row['chip']} | {row['software']} | {row['measured']:,.0f} | {row['predicted']:,.0f} "
            f"| {row['error']:+.1f}% | {row['memory']:.0%} | choice | {sources.index(row['source']) + 1} |"
            for row in rows
        ),
        "",
        *(f"{number}. `{source}`" for number, source in enumerate(sources, 1)),
    ]


def plot(rows):
    """Both axes are logarithmic, from 500 to 150,000 samples a second."""

    def along(rate):
        return 360 * math.log(rate / 500) / math.log(300)

    def at(measured, predicted):
        return f"{70 + along(measured):.1f} {380 - along(predicted):.1f}"

    band = "L".join(
        [
            at(500, 500),
            at(500, 625),
            at(120_000, 150_000),
            at(150_000, 150_000),
            at(150_000, 112_500),
            at(667, 500),
        ]
    )
    shapes = [
        f'<path d="M{band}Z" fill="#e9eef7"/><path d="M{at(500, 500)}L{at(150_000, 150_000)}" stroke="#8c96a6"/>'
    ]
    for rate in 1_000, 10_000, 100_000:
        shapes.append(f'<text x="{70 + along(rate):.0f}" y="397" text-anchor="middle">{rate:,}</text>')
        shapes.append(f'<text x="65" y="{384 - along(rate):.0f}" text-anchor="end">{rate:,}</text>')
    colours = {"inference": "#2563c9", "training": "#e08a1e"}
    for row in rows:
        centre = at(row["measured"], row["predicted"])
        shapes.append(f'<circle r="4" transform="translate({centre})" fill="{colours[row["task"]]}"/>')
    for line, (task, colour) in enumerate([*colours.items(), ("shaded: within 25%", "#5b6473")]):
        shapes.append(f'<text x="82" y="{40 + 16 * line}" fill="{colour}">{task}</text>')
    return "\n".join(
        [
            '<svg xmlns="http://www.w3.org/2000/svg" width="450" height="425" font-family="sans-serif" font-size="12">',
            '<rect width="450" height="425" fill="#fff"/><path d="M70 20V380H430" fill="none" stroke="#5b6473"/>',
            '<text x="250" y="416" text-anchor="middle">measured samples a second</text>',
            '<text transform="translate(14 200) rotate(-90)" text-anchor="middle">predicted</text>',
            *shapes,
            "</svg>\n",
        ]
    )


@pytest.mark.parametrize(("kind", "task"), BOUNDS)
def test_each_groups_errors_are_bounded(rows, kind, task):
    _, median, worst = median_and_worst(rows, kind, task)
    assert median <= BOUNDS[kind, task][0] and worst <= BOUNDS[kind, task][1]


def test_what_is_generated_from_the_rows_is_current(rows):
    page = ROOT / "docs/model-accuracy.md"
    block = "\n".join(["<!-- generated -->\n", *tables(rows), "\n<!-- end -->"])
    errors = "".join(f"{row['kind']},{row['task']},{row['error']:.1f}\n" for row in rows)
    expected = {
        page: re.sub(r"<!-- generated -->.*<!-- end -->", lambda _: block, page.read_text(), flags=re.DOTALL),
        ROOT / "docs/images/model-accuracy.svg": plot(rows),
        ROOT / "sim/src/lowering/measured-errors.csv": "kind,task,error\n" + errors,
    }
    for path, text in expected.items():
        if os.environ.get("BLESS"):
            path.write_text(text)
        assert path.read_text() == text, "run this test with BLESS=1, and build again"


@pytest.mark.parametrize("task", ["inference", "training"])
def test_the_readme_has_the_headline(rows, task):
    _, figures = summary_line("", *median_and_worst(rows, None, task)).split("|  ", 1)
    assert figures in (ROOT / "README.md").read_text()


def test_a_summary_ends_with_the_errors_of_the_nearest_rows(folder, rows):
    def last_line(path, *flags):
        return command("model", path, "--dim", "batch=1", "--type", "f16", *flags).splitlines()[-1]

    errors = [round(row["error"], 1) for row in rows if (row["kind"], row["task"]) == ("BERT", "inference")]
    assert last_line(folder / "bert-base.onnx", "--dim", "seq=16") == (
        f"Trust: on 4 measured runs of BERT inference, the predicted rate was off by {min(errors):+.0f}% to {max(errors):+.0f}%."
    )
    assert "no model like this one" in last_line(
        ROOT / "examples/models/digits.onnx", "--set", "target.tiles=16"
    )
