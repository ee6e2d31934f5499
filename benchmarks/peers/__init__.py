"""What a user would write without tsvr. The benchmarks are timed against these."""
