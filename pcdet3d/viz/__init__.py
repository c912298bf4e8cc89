"""Pictures of scans and predictions. Nothing here needs torch, and only the window a display."""

from pcdet3d.viz.picture import draw_boxes, draw_labels

__all__ = ["draw_boxes", "draw_labels"]
