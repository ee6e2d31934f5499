from .compiling import is_compiled as is_compiled
from .compiling import warm_up as warm_up
from .restoration import restore as restore
from .settings import Settings as Settings
from .stages import Plan as Plan
from .stages import fit as fit
from .stages import plan as plan
from .stages import thin as thin
