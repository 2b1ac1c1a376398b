"""The modules of bench/, which stays off the path since its `datasets` is also a library's name."""

import importlib
import sys
from unittest import mock

from harness import ROOT


def load(name):
    with mock.patch.object(sys, "path", [str(ROOT / "bench"), *sys.path]):
        return importlib.import_module(name)
