"""Where a position falls in a forecast's grid: which points surround it, and how much each counts."""
