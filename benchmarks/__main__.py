"""Run benchmarks, each in a fresh process on fresh servers."""

import argparse
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from benchmarks import harness


def available() -> list[str]:
    """The modules with a `main(scale)`, found without importing them before Django is set up."""
    paths = sorted(Path(__file__).parent.glob("[!_]*.py"))
    return [path.stem for path in paths if "\ndef main(scale" in path.read_text()]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("name", nargs="?", choices=available(), help="default: all of them")
    parser.add_argument("--scale", type=float, default=1.0, help="a fraction of the full size")
    options = parser.parse_args()
    if not options.scale > 0:
        parser.error("--scale must be above 0")

    if options.name:
        with harness.session(f"{options.name} (scale {options.scale:g})"):
            import_module(f"benchmarks.{options.name}").main(options.scale)
        return 0

    command = [sys.executable, "-m", "benchmarks", f"--scale={options.scale}"]
    failed = [name for name in available() if subprocess.run([*command, name]).returncode]
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
