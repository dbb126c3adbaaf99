"""Compares a Collet server with GoogleSQL's reference implementation on generated SQL."""

from __future__ import annotations

import argparse
import sys
from contextlib import closing
from pathlib import Path


def main() -> int:
    parser = argparse.ArgumentParser(prog="differential", description=__doc__)
    parser.add_argument("--endpoint", required=True, help="such as http://127.0.0.1:9050")
    parser.add_argument("--shared", type=Path, required=True, help="holds conformance/oracle.py")
    parser.add_argument("--kind", choices=["expressions", "queries"], help="default: both")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the index of the first case")
    parser.add_argument("--count", type=int, default=2000, help="cases of each kind")
    parser.add_argument("--only", default="", help="skips cases whose topic lacks this text")
    parser.add_argument("--show", type=int, default=3, help="differences printed for each topic")
    options = parser.parse_args()

    # These import the conformance runner's modules, whose place is known only now.
    sys.path.append(str(options.shared / "conformance"))
    from compare import Sides
    from run import GENERATORS, Run

    with closing(Sides(options.endpoint)) as sides:
        run = Run(sides)
        indexes = range(options.first, options.first + options.count)
        for kind in [options.kind] if options.kind else GENERATORS:
            run.check(kind, options.seed, indexes, options.only)
        run.report(options.show)
    return 1 if run.unexplained else 0


if __name__ == "__main__":
    sys.exit(main())
