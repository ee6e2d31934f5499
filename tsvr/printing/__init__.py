"""What the commands show: summaries, notes, progress and pictures."""
