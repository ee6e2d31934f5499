"""The parts of the ledger that a run writes to: one book each for inputs, granules, windows and WIS2 messages."""
