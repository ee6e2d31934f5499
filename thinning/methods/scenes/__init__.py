"""What the default method does with radiances: it keeps clear scenes, evenly spread and as they were measured.

A *scene* is one field of view with all its channels. `deciding` picks the channels that count, `spectra` reduces them
to a few numbers, and `cloud` judges each scene by those and by its `surroundings`. `spreading` puts the scenes in
order, and `choice` ties the steps together.
"""
