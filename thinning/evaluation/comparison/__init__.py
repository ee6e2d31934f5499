"""Score thinning methods against each other at equal count."""
