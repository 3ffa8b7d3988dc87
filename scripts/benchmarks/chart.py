"""A bar chart of the times, as SVG. Each piece of work has its own scale."""

from collections.abc import Iterator, Sequence
from html import escape

from .figures import Figure, show

SERIES = {"kernelsfs": "#0b6bcb", "upstream": "#e08a00", "limit": "#8b949e"}

WIDTH = 820
MARGIN = 16
LABEL_WIDTH = 230
BAR_WIDTH = 380
LINE = 16
GAP = 12


def _text(x: float, y: float, text: str, colour: str = "#1f2328") -> str:
    return f'<text x="{x:.0f}" y="{y + 11}" fill="{colour}">{escape(text)}</text>'


def _bars(figure: Figure, y: int) -> Iterator[str]:
    values = {name: figure.values[name] for name in SERIES if name in figure.values}
    yield _text(MARGIN, y, figure.work)
    yield _text(MARGIN, y + LINE, figure.setting, "#59636e")
    for number, (name, value) in enumerate(values.items()):
        top = y + number * LINE
        width = max(1, BAR_WIDTH * value / max(values.values()))
        label = figure.limit_name if name == "limit" else name
        yield (
            f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width:.0f}" '
            f'height="{LINE - 3}" fill="{SERIES[name]}"/>'
        )
        yield _text(LABEL_WIDTH + width + 6, top, f"{show(value, 's')}, {label}")


def draw(figures: Sequence[Figure]) -> str:
    shapes = [_text(MARGIN, MARGIN, "Shorter is better. Each group has its own scale.")]
    y = MARGIN + LINE + GAP
    for figure in figures:
        bars = len(SERIES.keys() & figure.values.keys())
        if figure.unit == "s" and bars > 1:
            shapes += _bars(figure, y)
            y += bars * LINE + GAP
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y}" '
            f'width="{WIDTH}" font-family="sans-serif" font-size="12">',
            f'<rect width="{WIDTH}" height="{y}" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
