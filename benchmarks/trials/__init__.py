"""Long trials that pass or fail: the daemon under stress, and a real batch system."""
