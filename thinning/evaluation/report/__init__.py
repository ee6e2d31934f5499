"""All that `tsvr compare` finds out about one file, as a self-contained page and as JSON."""
