"""Lightning modules and their losses."""

from pcdet3d.tasks.base import Task
from pcdet3d.tasks.detection import Detection
from pcdet3d.tasks.segmentation import Segmentation

__all__ = ["Detection", "Segmentation", "Task"]
