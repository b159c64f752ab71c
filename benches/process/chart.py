"""Draws figures as bars, one group for each measure."""

from html import escape


def bars(figures: dict[str, dict[str, float]]) -> str:
    parts, y = [], 0
    for measure, values in figures.items():
        y += 28
        parts.append(f'<text x="10" y="{y}" font-weight="bold">{escape(measure)}</text>')
        for name, value in values.items():
            y += 20
            width, colour = 360 * value / max(values.values()), "#2a6fb0" if name == "sidekey" else "#999"
            parts.append(f'<text x="10" y="{y}">{escape(name)}</text>')
            parts.append(f'<rect x="80" y="{y - 12}" width="{width:.0f}" height="15" fill="{colour}"/>')
            parts.append(f'<text x="{86 + width:.0f}" y="{y}">{value:.1f}</text>')
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="500" height="{y + 16}" font-family="sans-serif" font-size="13">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
