"""launch.py MODULE PARENT_PID. Loads this folder as a package without putting it on `sys.path`."""

import importlib.util
import os
import sys

PACKAGE = "compare_perf_worker"

if __name__ == "__main__":
    if sys.hexversion < 0x03090000:
        version = ".".join(map(str, sys.version_info[:2]))
        sys.exit("a build needs Python 3.9 or later, and this is " + version + "; change `python`")
    folder = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != folder]
    spec = importlib.util.spec_from_file_location(
        PACKAGE, os.path.join(folder, "__init__.py"), submodule_search_locations=[folder]
    )
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{PACKAGE}.{sys.argv[1]}").main(parent_pid=int(sys.argv[2]))
