"""Each feature from file to file, through Python, the command, the daemon and a cluster."""
