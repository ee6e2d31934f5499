"""From a dataset to a file. A format is a module here and a row of `stream.formats.outputs.FORMATS`."""
