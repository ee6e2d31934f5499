"""Running work on other threads, processes and machines."""
