"""One interactive HTML page that needs no network."""

from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import plotly.graph_objects
from PIL import Image

from pcdet3d.io import replacing
from pcdet3d.palette import RGB
from pcdet3d.viz.lettering import PAPER, ink_on
from pcdet3d.viz.scene import BOX_EDGES, MOST_CAPTIONS, VIEW_AXES, LegendEntry, Scene
from pcdet3d.viz.surfaces import DARKEST, brightness, dot_size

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
    points, light = scene.points[mask], brightness(scene.points[mask])  # plotly lights no points
    low, high = scene.bounds()
    size = float(np.clip(330 * dot_size(scene.points) / np.linalg.norm(high - low), 1, 3))
    if scene.entries is None:
        # One byte a point, in place of a colour's name.
        colors = (scene.colors[mask] * light[:, None]).astype(np.uint8)
        indexed = Image.fromarray(colors[None]).quantize(256)
        palette = np.resize(indexed.getpalette() or [], (256, 3))
        return [_dots(points, size, np.asarray(indexed)[0], palette) | {"hoverinfo": "skip"}]
    shades = np.interp(light, (DARKEST, 1), (0, 255)).astype(np.uint8)
    return [
        _dots(points[members], size, shades[members], np.outer([DARKEST, 1], entry.color))
        | _listed(place, entry)
        for place, entry in enumerate(scene.legend)
        if (members := scene.entries[mask] == place).any()
    ]


def _dots(points: np.ndarray, size: float, shades: np.ndarray, palette: np.ndarray) -> Trace:
    """`points` `(M, 3)`, each coloured by a byte that runs through `palette` `(K, 3)`."""
    scale = [_css(color) for color in palette.astype(int).tolist()]
    marker = {"size": size, "color": shades, "colorscale": scale, "cmin": 0, "cmax": 255}
    return _trace(points) | {"mode": "markers", "marker": marker}


def _box_traces(scene: Scene) -> list[Trace]:
    traces = []
    for place, entry in enumerate(scene.legend):
        if not (boxes := [box for box in scene.boxes if box.entry == entry]):
            continue
        edges = np.concatenate([box.corners[BOX_EDGES] for box in boxes])
        strokes = np.pad(edges, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan).reshape(-1, 3)
        line = {"color": _css(entry.color), "width": 5}
        captions = [_plain(box.caption) for box in boxes for _ in range(3 * len(BOX_EDGES))]
        look = {"mode": "lines", "line": line, "hovertext": captions}
        traces.append(_trace(strokes) | _listed(place, entry) | look)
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
    signs = [_caption(place, text, PAPER) | {"yanchor": "top"} for place, text in scene.signs]
    captions = [_caption(b.top, b.caption, b.entry.color) for b in scene.boxes[:MOST_CAPTIONS]]
    center = np.array([0, 0, -0.12])  # in perspective, the near corner needs the most room
    space = {
        "aspectratio": _xyz((high - low) / np.linalg.norm(high - low)),
        "camera": {"center": _xyz(center), "eye": _xyz(center - 1.15 * VIEW_AXES[2])},
        "annotations": signs + captions,
    }
    menus = []
    if cut_traces:
        cut, whole = ([{"visible": visible}, cut_traces] for visible in (False, True))
        menus.append(_buttons("restyle", 0.99, {"Cut away": cut, "Whole": whole}))
    if captions:
        on, off = ([{"scene.annotations": texts}] for texts in (signs + captions, signs))
        menus.append(_buttons("relayout", 0.92, {"Captions": on, "None": off}))
    return {
        "template": "none",
        "margin": dict.fromkeys("lrtb", 0),
        "showlegend": bool(scene.legend),
        "legend": {"itemsizing": "constant", "y": 0.94, "tracegroupgap": 2, "font": {"size": 15}},
        "scene": axes | space,
        "updatemenus": menus,
    }


def _caption(place: np.ndarray, text: str, color: RGB) -> dict[str, Any]:
    look = {"showarrow": False, "bgcolor": _css(color), "font": {"color": _css(ink_on(color))}}
    return _xyz(place) | {"text": _plain(text)} | look


def _buttons(method: str, y: float, choices: dict[str, list[Any]]) -> dict[str, Any]:
    buttons = [{"label": label, "method": method, "args": args} for label, args in choices.items()]
    place = {"x": 0.02, "xanchor": "left", "y": y, "direction": "right"}
    return {"type": "buttons", "buttons": buttons} | place


def _xyz(vector: np.ndarray) -> dict[str, Any]:
    return dict(zip("xyz", vector.tolist(), strict=True))


def _plain(text: str) -> str:
    """Short enough to fit, and with nothing that plotly would read as a tag or a link."""
    text = text if len(text) <= 60 else f"{text[:40]}…{text[-19:]}"
    return escape(text, quote=False)


def _css(color: RGB) -> str:
    return "rgb({},{},{})".format(*color)
