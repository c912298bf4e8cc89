"""The command `pcdet3d predict`. Only `results` imports torch, so that `--help` is quick."""
