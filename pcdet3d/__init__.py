"""Fast, exact point-cloud ops and indoor segmentation for PyTorch Lightning."""
