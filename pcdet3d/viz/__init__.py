"""Pictures of scans and predictions. Only the window needs a display."""

from pcdet3d.viz.picture import draw_boxes, draw_labels

__all__ = ["draw_boxes", "draw_labels"]
