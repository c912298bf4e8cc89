"""One scan's way from its file to a result and a picture."""

from pathlib import Path

import numpy as np

from pcdet3d import io, viz
from pcdet3d.data.frame import Frame
from pcdet3d.inference import Labels, Predictor
from pcdet3d.predict.destinations import Destinations
from pcdet3d.viz.scene import LEAST_SCORE


def predict_file(predictor: Predictor, path: Path, frame: Frame, destinations: Destinations) -> str:
    """Write the result and the picture of the scan at `path`, and return a line that says so."""
    card = predictor.card
    suffix = ".json" if card.task == "detection" else io.labelled_suffix(path)
    target, picture = destinations.claim(path, suffix, ".png")
    scan = io.read_scan(path)
    result = predictor(scan, units=frame.units, up=frame.up, name=str(path), progress=True)
    if isinstance(result, Labels):
        io.write_labelled(scan, target, *result)
        palette = dict(zip(result.classes, card.colors, strict=True))
        viz.draw_labels(
            picture, scan.points, result.labels, result.classes, palette, path.name, up=frame.up
        )
        summary = f"{np.count_nonzero(result.confidence):,} of {len(scan.points):,} points labelled"
    else:
        io.write_boxes(target, result, path.name)
        drawn = _best(result, int((result.scores >= LEAST_SCORE).sum()))
        colors = dict(zip(card.classes, card.colors, strict=True))
        title = f"{path.name}, scores from {LEAST_SCORE}"
        viz.draw_boxes(picture, scan.points, scan.colors, drawn, colors, title)
        summary = f"{len(result.scores)} boxes found, {len(drawn.scores)} drawn"
    return f"{path}: {summary} ({predictor.device}) -> {target}, {picture}"


def _best(boxes: io.Boxes, count: int) -> io.Boxes:
    return boxes._replace(
        **{key: getattr(boxes, key)[:count] for key in boxes._fields if key != "up"}
    )
