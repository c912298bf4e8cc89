"""Scores, as torchmetrics metrics."""

from pcdet3d.metrics.detection import DetectionMetric, DetectionScores
from pcdet3d.metrics.segmentation import SegmentationMetric, SegmentationScores

__all__ = ["DetectionMetric", "DetectionScores", "SegmentationMetric", "SegmentationScores"]
