"""The kinds of feed that a daemon follows: polled places, announced paths and WIS2."""
