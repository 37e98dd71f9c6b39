"""Draws a pipeline's stages as SVG, for a notebook."""

from html import escape
from typing import Any

_HEIGHT, _ACROSS, _DOWN, _LETTER = 40, 32, 14, 8


def _place(stages: list[dict[str, Any]]) -> dict[str, tuple[int, int]]:
    """Each id's column and row. A row is kept clear back to a stage's earliest input."""
    places, taken = {"source": (0, 0)}, {(0, 0)}
    for stage in stages:
        inputs = [places[port.partition(".")[0]] for port in stage["from"]]
        columns, row = range(min(inputs)[0] + 1, max(inputs)[0] + 2), inputs[0][1]
        while any((column, row) in taken for column in columns):
            row += 1
        taken.update((column, row) for column in columns)
        places[stage["id"]] = columns[-1], row
    return places


def draw(stages: list[dict[str, Any]]) -> str:
    places = _place(stages)
    types = {stage["id"]: stage["type"] for stage in stages if stage["id"] != stage["type"]}
    width = _LETTER * max(map(len, [*places, *types.values()])) + 16
    corners = {
        name: (1 + column * (width + _ACROSS), 1 + row * (_HEIGHT + _DOWN))
        for name, (column, row) in places.items()
    }
    parts = []
    for stage in stages:
        end_x, end_y = corners[stage["id"]]
        for port in stage["from"]:
            x, y = corners[port.partition(".")[0]]
            x, y, level = x + width, y + _HEIGHT // 2, end_y + _HEIGHT // 2
            bend = f"C{x + _ACROSS // 2} {y} {x + _ACROSS // 2} {level} {x + _ACROSS} {level}"
            parts.append(f'<path d="M{x} {y} {bend} H{end_x}" fill="none" stroke="gray"/>')
    for name, (x, y) in corners.items():
        box = f'x="{x}" y="{y}" width="{width}" height="{_HEIGHT}" rx="6"'
        parts.append(f'<rect {box} fill="#e8f1f7" stroke="#2a6f97"/>')
        lines = [(17, name), (32, types[name])] if name in types else [(24, name)]
        parts += [f'<text x="{x + width // 2}" y="{y + at}">{escape(t)}</text>' for at, t in lines]
    right, bottom = (max(corner[i] for corner in corners.values()) for i in (0, 1))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{right + width + 1}" '
        f'height="{bottom + _HEIGHT + 1}" font-family="monospace" font-size="13" '
        f'text-anchor="middle">{"".join(parts)}</svg>'
    )
