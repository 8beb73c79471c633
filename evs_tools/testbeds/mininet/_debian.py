"""Makes Debian's Mininet importable in a virtual environment, without the rest of Debian's
Python packages."""

import importlib
import logging
import sys
import warnings
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

from evs_tools.errors import EvsError

if "mininet" not in sys.modules:
    _spec = PathFinder.find_spec("mininet", [*sys.path, "/usr/lib/python3/dist-packages"])
    if not _spec or not _spec.loader:
        raise EvsError("Mininet is not installed; run: evs setup --mininet")
    sys.modules["mininet"] = module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["mininet"])

    # Mininet imports distutils, and makes its own class of logger everyone's.
    _logger_class = logging.getLoggerClass()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        importlib.import_module("mininet.net")
    logging.setLoggerClass(_logger_class)
