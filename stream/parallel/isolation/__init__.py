"""Child processes, so that a file that crashes or hangs a C library costs one granule."""
