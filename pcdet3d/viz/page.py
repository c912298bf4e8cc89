"""One interactive HTML page that needs no network."""

from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import plotly.graph_objects
from PIL import Image

from pcdet3d.io import replacing
from pcdet3d.palette import RGB
from pcdet3d.viz.scene import BOX_EDGES, MOST_CAPTIONS, VIEW_AXES, LegendEntry, Scene

MOST_POINTS = 300_000
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src data: blob: 'unsafe-inline' 'unsafe-eval'">
<title>{title}</title>
<style>
body {{ margin: 0; height: 100vh; display: flex; flex-direction: column; font: 14px sans-serif }}
h1 {{ margin: 14px 24px 4px; font-size: 22px; font-weight: normal; overflow-wrap: anywhere }}
p {{ margin: 0 24px 8px; color: #6e727c }}
main {{ flex: 1; min-height: 0 }}
</style>
</head>
<body>
<h1>{title}</h1>
<p>{subtitle}. Drag to turn, right-drag to move, scroll to zoom.{hint}</p>
<main>{plot}</main>
</body>
</html>
"""

Trace = dict[str, Any]


def write_page(path: Path, scene: Scene) -> None:
    traces = _point_traces(scene, ~scene.is_cut) + _box_traces(scene)
    cut = [trace | {"visible": False} for trace in _point_traces(scene, scene.is_cut)]
    listed = set()
    for trace in traces + cut:
        trace["showlegend"] = "name" in trace and trace["legendgroup"] not in listed
        listed.add(trace.get("legendgroup"))
    layout = _layout(scene, list(range(len(traces), len(traces + cut))))
    plot = plotly.graph_objects.Figure(traces + cut, layout).to_html(
        config={"displaylogo": False, "modeBarButtonsToRemove": ["sendChartToCloud"]},
        include_plotlyjs=True,
        full_html=False,
    )
    hint = " Click a class to hide it." if scene.legend else ""
    page = _PAGE.format(title=escape(scene.title), subtitle=scene.subtitle, hint=hint, plot=plot)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def _point_traces(scene: Scene, mask: np.ndarray) -> list[Trace]:
    if not mask.any():
        return []
    if scene.entries is None:
        # One byte a point, in place of a colour's name.
        indexed = Image.fromarray(scene.colors[None, mask]).quantize(256)
        palette = np.resize(indexed.getpalette() or [], (256, 3))
        return [_dots(scene.points[mask], np.asarray(indexed)[0], palette) | {"hoverinfo": "skip"}]
    # plotly does not light points. Darker towards the floor, things keep their shape.
    heights = scene.points[:, 2]
    shades = (255 * np.sqrt(heights / (heights.max() or 1))).astype(np.uint8)
    return [
        _dots(scene.points[members], shades[members], np.outer([0.72, 1], entry.color))
        | _listed(place, entry)
        for place, entry in enumerate(scene.legend)
        if (members := mask & (scene.entries == place)).any()
    ]


def _dots(points: np.ndarray, shades: np.ndarray, palette: np.ndarray) -> Trace:
    """`points` `(M, 3)`, each coloured by a byte that runs through `palette` `(K, 3)`."""
    scale = [_css(color) for color in palette.astype(int).tolist()]
    marker = {"size": 2.5, "color": shades, "colorscale": scale, "cmin": 0, "cmax": 255}
    return _trace(points) | {"mode": "markers", "marker": marker}


def _box_traces(scene: Scene) -> list[Trace]:
    traces = []
    for place, entry in enumerate(scene.legend):
        if not (boxes := [box for box in scene.boxes if box.entry == entry]):
            continue
        edges = np.concatenate([box.corners[BOX_EDGES] for box in boxes])
        strokes = np.pad(edges, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan).reshape(-1, 3)
        line = {"color": _css(entry.color), "width": 5}
        traces.append(_trace(strokes) | _listed(place, entry) | {"mode": "lines", "line": line})
        captions = {
            "mode": "markers+text" if len(scene.boxes) <= MOST_CAPTIONS else "markers",
            "text": [_plain(box.caption) for box in boxes],
            "textfont": {"color": "black", "size": 13},
            "marker": {"size": 3, "color": _css(entry.color)},
            "hovertext": None,
        }
        tops = np.array([box.top for box in boxes])
        traces.append(_trace(tops) | _listed(place, entry) | captions)
    return traces


def _trace(points: np.ndarray) -> Trace:
    return {"type": "scatter3d", "x": points[:, 0], "y": points[:, 1], "z": points[:, 2]}


def _listed(place: int, entry: LegendEntry) -> Trace:
    return {
        "name": _plain(f"{entry.name} ({entry.amount})"),
        "legendgroup": str(place),
        "legendrank": place,
        "hoverinfo": "text",
        "hovertext": _plain(entry.name),
    }


def _layout(scene: Scene, cut_traces: list[int]) -> dict[str, Any]:
    """`cut_traces` are the places of the traces that a button brings back."""
    low, high = scene.bounds()
    axes = {
        f"{name}axis": {"visible": False, "showspikes": False, "range": span}
        for name, *span in zip("xyz", low.tolist(), high.tolist(), strict=True)
    }
    shape = (high - low) / np.linalg.norm(high - low)
    camera = {"eye": _xyz(-1.05 * VIEW_AXES[2])}
    signs = [
        _xyz(place) | {"text": text, "showarrow": False, "yanchor": "top"}
        for place, text in scene.signs
    ]
    buttons = [
        {"label": label, "method": "restyle", "args": [{"visible": visible}, cut_traces]}
        for label, visible in (("Cut away", False), ("Whole", True))
    ]
    menu = {"type": "buttons", "direction": "right", "x": 0.02, "xanchor": "left", "y": 0.99}
    return {
        "template": "none",
        "margin": dict.fromkeys("lrtb", 0),
        "showlegend": bool(scene.legend),
        "legend": {"itemsizing": "constant", "y": 0.94, "tracegroupgap": 2, "font": {"size": 15}},
        "scene": axes | {"aspectratio": _xyz(shape), "camera": camera, "annotations": signs},
        "updatemenus": [menu | {"buttons": buttons}] if cut_traces else [],
    }


def _xyz(vector: np.ndarray) -> dict[str, Any]:
    return dict(zip("xyz", vector.tolist(), strict=True))


def _plain(text: str) -> str:
    """Keep plotly from reading tags and links in `text`."""
    return escape(text, quote=False)


def _css(color: RGB) -> str:
    return "rgb({},{},{})".format(*color)
