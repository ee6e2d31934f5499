from .errors import DataError as DataError
from .errors import UsageError as UsageError
from .kernels import Kernel as Kernel
