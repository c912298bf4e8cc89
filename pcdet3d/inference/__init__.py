"""From a trained network and a scan to a result."""

from pcdet3d.inference.checkpoint import ModelCard
from pcdet3d.inference.detection import Detections, Detector
from pcdet3d.inference.predictor import Labels, Predictor
from pcdet3d.inference.voting import vote

__all__ = ["Detections", "Detector", "Labels", "ModelCard", "Predictor", "vote"]
