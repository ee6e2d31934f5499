"""The speed of many granules: replay, the daemon, clusters and windows."""
