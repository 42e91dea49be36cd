"""Moves the time of day of a Python program by SOAK_CLOCK seconds.

libfaketime cannot do that for Ansible: it breaks Python's sleep, and a fork inherits its locks and then hangs.
"""

import ctypes
import gc
import os
import time
from datetime import datetime

_OFFSET, _real = int(os.environ["SOAK_CLOCK"]), time.time

time.time = lambda: _real() + _OFFSET
# The class is changed in place, as Ansible tells values by their exact type.
gc.get_referents(datetime.__dict__)[0]["now"] = classmethod(lambda cls, tz=None: cls.fromtimestamp(time.time(), tz))
ctypes.pythonapi.PyType_Modified(ctypes.py_object(datetime))
