"""The commands that train and score: their settings, run folders and cross-validation."""
