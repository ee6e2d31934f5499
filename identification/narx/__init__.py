"""NARX models: the estimator that users hold, its settings and file, and its validation."""
