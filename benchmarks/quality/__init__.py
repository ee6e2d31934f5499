"""How good the kept points are: in forecast systems, on real files and in the paper's experiments."""
