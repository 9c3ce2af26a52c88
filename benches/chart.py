"""Draws docs/speed.svg from the table of engines in docs/performance.md: python benches/chart.py"""

from __future__ import annotations

from html import escape
from pathlib import Path
from statistics import geometric_mean

DOCS = Path(__file__).parent.parent / "docs"
WIDTH, LEFT, TOP, ROW = 760, 270, 52, 34
STYLE = """
text { font: 14px sans-serif; fill: #24292f }
.bar { fill: #2f7ed8 } line { stroke: #24292f } .level { stroke-dasharray: 4 3 }
"""


def ratios() -> dict[str, list[float]]:
    """By kind of work. A row that names none goes on with the one above."""
    table = (DOCS / "performance.md").read_text().split("\n| Work |")[1].split("\n\n")[0]
    groups: dict[str, list[float]] = {}
    for line in table.splitlines()[2:]:
        work, *cells = (cell.strip() for cell in line.strip("|").split("|"))
        group = groups.setdefault(work or list(groups)[-1], [])
        group += [float(cell.strip("*")) for cell in cells if cell.startswith("**")]
    return groups


def main() -> None:
    groups = ratios()
    scale = (WIDTH - LEFT - 170) / max(map(geometric_mean, groups.values()))
    bottom, level = TOP + ROW * len(groups), LEFT + scale
    shapes = [
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="24" font-weight="bold">'
        "Times as fast as the fastest peer: geometric mean (worst to best)</text>",
    ]
    for index, (work, values) in enumerate(groups.items()):
        y, mean = TOP + ROW * index, geometric_mean(values)
        label = f"{mean:.1f} ({min(values):.1f} to {max(values):.1f})"
        shapes += [
            f'<text x="{LEFT - 10}" y="{y + 16}" text-anchor="end">{escape(work)}</text>',
            f'<rect class="bar" x="{LEFT}" y="{y}" width="{mean * scale:.0f}" height="22"/>',
            f'<text x="{LEFT + mean * scale + 8:.0f}" y="{y + 16}">{label}</text>',
        ]
    shapes += [
        f'<line class="level" x1="{level:.0f}" x2="{level:.0f}" y1="{TOP - 8}" y2="{bottom}"/>',
        f'<text x="{level:.0f}" y="{bottom + 16}" text-anchor="middle">fastest peer</text>',
    ]
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 28}">'
    lines = [opening, f"<style>{STYLE}</style>", *shapes, "</svg>", ""]
    (DOCS / "speed.svg").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
