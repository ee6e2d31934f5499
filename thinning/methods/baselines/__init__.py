"""The thinning methods in common use. Each is a few passes over arrays, so none sends work to the executor."""
