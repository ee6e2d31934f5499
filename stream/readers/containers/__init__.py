"""Opening each kind of file behind one interface, `Container`."""
