"""From the chosen points to the thinned dataset, and from that dataset back to the field."""
