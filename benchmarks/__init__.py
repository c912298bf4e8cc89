"""Speed of pcdet3d beside its alternatives: `python -m benchmarks.ops --help`."""
