"""PYTHONPATH=tests python -m bench [NAME ...]"""

import os
import platform
import sys
from pathlib import Path
from tempfile import mkdtemp

from bench import contracts, history, hop, large, relay, stack, watching
from remit_sandbox import discard

BENCHMARKS = {
    "relay": relay.measure,
    "hop": hop.measure,
    "contract": contracts.overhead,
    "revocation": contracts.revocation,
    "watch": watching.measure,
    "many": contracts.many,
    "history": history.measure,
    "stack": stack.measure,
    "large": large.measure,
}

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"there is no benchmark {min(unknown)}; use {', '.join(BENCHMARKS)}")
print(f"{os.cpu_count()} cores, {platform.machine()}, load {os.getloadavg()[0]:.1f} before the run")
for name in sys.argv[1:] or BENCHMARKS:
    folder = Path(mkdtemp(prefix="remit-bench-"))
    try:
        for figure in BENCHMARKS[name](folder):
            print(figure, flush=True)
    except Exception as error:
        error.add_note(f"The stack's logs are kept in {folder}.")
        raise
    discard(folder)
