"""The thinning methods, each of which chooses the points to keep. `table` lists them."""
