"""The thinning methods, each of which chooses the points to keep. `thinning.method_table` lists them."""
