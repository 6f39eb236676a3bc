"""Draws docs/images/throughput.svg from the first table of docs/performance.md: python -m e2e.bench.plot"""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
COLOURS = {
    "shim-scheduler": "#2563eb",
    "shim-scheduler, packing": "#7dabf8",
    "kube-scheduler": "#94a3b8",
    "writes only": "#d97706",
}
LEFT, LONGEST, BAR = 120, 360, 22


def rates():
    """Each as workload, contestant, pods a second with all events written."""
    rows = re.findall(r"^\| `(\w+)` \| ([\w, -]+) \| ([\d,]+) ", (DOCS / "performance.md").read_text(), re.MULTILINE)
    return [(workload, who, int(rate.replace(",", ""))) for workload, who, rate in rows if who in COLOURS]


def draw(rows):
    most, shapes, top, last = max(rate for *_, rate in rows), [], 30, None
    for workload, who, rate in rows:
        if workload != last:
            top, last = top + 14, workload
            shapes.append(f'<text x="16" y="{top + 15}">{workload}</text>')
        length = round(LONGEST * rate / most)
        shapes.append(f'<rect x="{LEFT}" y="{top}" width="{length}" height="{BAR - 3}" fill="{COLOURS[who]}"/>')
        shapes.append(f'<text x="{LEFT + length + 8}" y="{top + 15}">{rate:,} {who}</text>')
        top += BAR
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 680 {top + 14}" width="680"'
            ' font-family="sans-serif" font-size="13" fill="#1e293b">',
            '<rect width="100%" height="100%" fill="white"/>',
            '<text x="16" y="24" font-weight="bold">Pods bound a second, with all events written</text>',
            *shapes,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    (DOCS / "images" / "throughput.svg").write_text(draw(rates()))
