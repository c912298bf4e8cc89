"""Every op of pcdet3d beside its peers. See benchmarks/README.md."""
