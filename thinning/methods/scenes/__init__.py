"""What the default method does with radiances: it keeps clear scenes, evenly spread and as they were measured.

A *scene* is one field of view with all its channels. `spectra` reduces the channels to a few numbers, `cloud` judges
each scene by those, and `choice` picks the scenes.
"""
