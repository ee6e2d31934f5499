"""BUFR: a file is a series of messages, a message holds subsets, and a subset is one row of observations."""
