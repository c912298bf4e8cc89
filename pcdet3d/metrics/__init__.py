"""Scores, as torchmetrics metrics."""

from pcdet3d.metrics.segmentation import SegmentationMetric, SegmentationScores

__all__ = ["SegmentationMetric", "SegmentationScores"]
