"""A run's figures, as text and as a chart."""

from collections.abc import Iterator
from html import escape

from suite.growth import Finding
from suite.workloads import LABELS, WORKLOADS, Row

Rows = dict[str, Row]


def number(value: float) -> str:
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def table(name: str, rows: Rows) -> str:
    workload = WORKLOADS[name]
    main = workload.figures[0]
    own = rows.get("postern", Row()).medians.get(main)
    headings = [*(LABELS[figure] for figure in workload.figures), "× postern's CPU", "rounds"]
    headings = [text.rjust(6) for text in headings]
    lines = [f"{name}: {workload.title}", " " * 14 + "".join(f"   {text}" for text in headings)]
    for proxy, row in rows.items():
        if row.error:
            lines.append(f"  {proxy:12}   failed: {row.error}")
            continue
        cells = [*map(number, row.medians.values()),
                 number(row.medians[main] / own) if own else "", str(len(row.rounds))]
        lines.append(f"  {proxy:12}" + "".join(cell.rjust(3 + len(text))
                                               for cell, text in zip(cells, headings)))
    return "\n".join(lines)


def line(finding: Finding) -> str:
    target = finding.target and f"; target {finding.target}"
    return f"{finding.verdict:8}{finding.what}: {finding.figure}{target}"


# The chart has no background, and each colour reads on white and on black: a page's theme does not
# always reach an image.
_INK, _OWN, _PEER = "#767d86", "#2f81f7", "#9aa1aa"
_PANEL, _NAMES, _BAR, _STEP = 430, 92, 250, 21
_LONGEST = 6  # times postern's bar; a longer one is drawn broken, or it would flatten the rest


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def _panel(name: str, rows: Rows) -> Iterator[str]:
    workload = WORKLOADS[name]
    main = workload.figures[0]
    values = {proxy: row.medians[main] for proxy, row in rows.items() if not row.error}
    cap = _LONGEST * values.get("postern", float("inf"))
    full = 1.15 * max((value for value in values.values() if value <= cap), default=1)
    yield _text(0, 14, workload.title, 'font-size="14" font-weight="bold"')
    yield _text(0, 32, LABELS[main], 'font-size="12"')
    for n, proxy in enumerate(sorted(rows, key=lambda proxy: values.get(proxy, float("inf")))):
        top, is_own = 42 + n * _STEP, proxy.startswith("postern")
        style = f'fill="{_OWN}" font-weight="bold"' if is_own else ""
        yield _text(_NAMES - 8, top + 12, proxy, f'text-anchor="end" {style}')
        if proxy not in values:
            yield _text(_NAMES, top + 12, "did not finish", 'font-style="italic"')
            continue
        length = min(values[proxy] / full, 1) * _BAR
        shape = (f"M{_NAMES} {top}h{length:.1f}v15H{_NAMES}z" if values[proxy] <= cap else
                 f"M{_NAMES} {top}h{_BAR - 14}l-6 15H{_NAMES}zm{_BAR - 9} 0h9v15h-15z")
        yield f'<path d="{shape}" fill="{_OWN if is_own else _PEER}"/>'
        yield _text(_NAMES + length + 6, top + 12, number(values[proxy]), style)


def chart(results: dict[str, Rows]) -> str:
    """A panel for each workload, in two columns."""
    names, top, parts = [name for name, rows in results.items() if rows], 0, []
    for pair in (names[n:n + 2] for n in range(0, len(names), 2)):
        for column, name in enumerate(pair):
            parts += [f'<g transform="translate({column * _PANEL} {top})">',
                      *_panel(name, results[name]), "</g>"]
        top += 62 + _STEP * max(len(results[name]) for name in pair)
    width, height = 2 * _PANEL, top + 18
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" fill="{_INK}" font-size="13" '
        'font-family="system-ui, Helvetica, Arial, sans-serif">',
        "<title>The CPU time of postern and other proxies</title>", *parts,
        _text(0, top + 10, "Shorter is better. Only postern and mitmproxy record bodies. "
              "A broken bar is not to scale.", 'font-size="12"'), "</svg>\n"])
