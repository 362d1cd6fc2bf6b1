"""Results and rows as a notebook shows them. Every text goes through `escape`."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

_SHOWN = 8


def table(header: Sequence[str], rows: Sequence[Iterable[Any]]) -> str:
    def cell(value: Any, tag: str = "td") -> str:
        is_text = isinstance(value, str)
        text = "" if value is None else f"{value:,}" if type(value) is int else str(value)
        text = f"{value:.4g}" if isinstance(value, float) else text
        side = "left" if is_text and not text.endswith("%") else "right; white-space: nowrap"
        return f'<{tag} style="text-align: {side}">{escape(text)}</{tag}>'

    lines = [
        "".join(cell(title, "th") for title in header),
        *("".join(map(cell, row)) for row in rows[:_SHOWN]),
    ]
    if len(rows) > _SHOWN:
        lines.append(f'<td colspan="{len(header)}" style="text-align: left">{len(rows) - _SHOWN:,} more</td>')
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>" if rows else ""


def framed(page: str) -> str:
    """A whole page, whose styles and script then stay out of the notebook's."""
    style = "width: 100%; height: 640px; border: 0; resize: vertical"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(page)}"></iframe>'


def result(summary: dict[str, Any], notes: list[str]) -> str:
    total, memory, target = summary["cycles"]["total"], summary["memory"], summary["target"]

    def share(cycles: int) -> str:
        return f"{cycles / max(total, 1):.1%}"

    def parts(title: str, cycles: dict[str, int]) -> str:
        rows = [(name, part, share(part)) for name, part in cycles.items() if part and name != "total"]
        return table([title, "cycles", "share"], rows)

    steps = sorted(summary["steps"], key=lambda step: -step["critical_cycles"])
    costliest = [
        (s["name"], s["kind"], s["count"], s["critical_cycles"], share(s["critical_cycles"])) for s in steps
    ]
    outputs = [(name, output["type"], str(output["shape"])) for name, output in summary["outputs"].items()]
    tables = [
        parts("phase", summary["cycles"]),
        parts("rests on", summary["evidence"]),
        table(["step", "phase", "count", "critical cycles", "share"], costliest),
        table(["output", "type", "shape"], outputs),
    ]
    remarks = [
        *(f"Warning: {warning['message']}" for warning in summary["warnings"]),
        *(f"{advice['step']}: {advice['message']}" for advice in summary["advice"][:3]),
        *(f"Note: {note}" for note in notes),
    ]
    chips = f"{summary['replicas']} × {target['name']}" if summary["replicas"] > 1 else target["name"]
    used, limit = memory["max_tile_bytes"], memory["limit_bytes"]
    return (
        f"<div><p><b>{total:,} cycles</b>, {_duration(summary['seconds'])} on {escape(chips)}. "
        f"The fullest tile holds {used:,} of {limit:,} bytes ({used / limit:.0%})"
        f"{'.' if summary['fits'] else ', so <b>it does not fit</b>.'}</p>"
        f'<div style="display: flex; flex-wrap: wrap; gap: 0 2em; align-items: flex-start">{"".join(tables)}</div>'
        f"<ul>{''.join(f'<li>{escape(remark)}</li>' for remark in remarks)}</ul></div>"
    )


def _duration(seconds: float) -> str:
    scale, unit = next((pair for pair in [(1, "s"), (1e-3, "ms")] if seconds >= pair[0]), (1e-6, "µs"))
    return f"{seconds / scale:,.2f} {unit}"
