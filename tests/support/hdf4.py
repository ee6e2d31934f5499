"""Writing small HDF4 files."""

import numpy as np
from pyhdf.HDF import HC, HDF
from pyhdf.SD import SD, SDC
from pyhdf.VS import VS

TYPES = {"int8": SDC.INT8, "int16": SDC.INT16, "uint16": SDC.UINT16, "float32": SDC.FLOAT32, "float64": SDC.FLOAT64}


def write_hdf4(path, arrays, tables=(), dimensions=(), elsewhere=None):
    """`arrays` maps names to values and attributes. A table is its name, its fields and its records."""
    file = SD(str(path), SDC.WRITE | SDC.CREATE)
    for name, (values, attributes) in arrays.items():
        array = file.create(name, TYPES[values.dtype.name], values.shape)
        for axis, dimension in enumerate(dimensions[: values.ndim]):
            array.dim(axis).setname(dimension)
        for key, value in attributes.items():
            kind = SDC.CHAR8 if isinstance(value, str) else TYPES[np.asarray(value).dtype.name]
            array.attr(key).set(kind, value if isinstance(value, str) else np.asarray(value).tolist())
        if elsewhere:
            array.setexternalfile(str(elsewhere), 0)
        else:
            array.setcompress(SDC.COMP_DEFLATE, 1)
        array[:] = values
        array.endaccess()
    file.end()
    file = HDF(str(path), HC.WRITE)
    interface = VS(file)
    for name, fields, records in tables:
        table = interface.create(name, fields)
        table.write(records)
        table.detach()
    interface.end()
    file.close()
    return path
