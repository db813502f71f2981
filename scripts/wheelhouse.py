"""Fill build/wheelhouse, the only place from which the slow tests install packages.

It gets the pinned wheels, for this Python, of dago's dependencies, its `local` extra, the build
backend and pip. Run it with the development environment's Python.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from packaging.tags import sys_tags  # noqa: E402
from packaging.utils import parse_wheel_filename  # noqa: E402

from dago_cli.selfupdate.requirements import PinnedPackage, parse_pins, render_pins, select_pins  # noqa: E402
from release.dependencies import RUNTIME, TOOLS  # noqa: E402

WHEELHOUSE = ROOT / "build" / "wheelhouse"


def wanted_pins() -> dict[tuple[str, str], PinnedPackage]:
    pins = [pin for name in (RUNTIME, TOOLS) for pin in parse_pins((ROOT / name).read_bytes())]
    return {(pin.name, pin.version): pin for pin in select_pins(pins, ["local"])}


def main() -> int:
    missing = wanted_pins()
    WHEELHOUSE.mkdir(parents=True, exist_ok=True)
    for path in WHEELHOUSE.glob("*.whl"):
        name, version, _, tags = parse_wheel_filename(path.name)
        # An install without pins would prefer a leftover of a higher version.
        if tags.isdisjoint(sys_tags()) or missing.pop((name, str(version)), None) is None:
            path.unlink()
    if not missing:
        return 0
    print(f"Downloading {len(missing)} wheels into {WHEELHOUSE}", flush=True)
    with tempfile.TemporaryDirectory(dir=WHEELHOUSE.parent) as scratch:
        listing = Path(scratch, "requirements.txt")
        listing.write_text(render_pins(missing.values()), "utf-8")
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        command += ["--require-hashes", "--only-binary", ":all:", "-r", str(listing), "-d", scratch]
        code = subprocess.run(command).returncode
        for path in Path(scratch).glob("*.whl"):
            path.replace(WHEELHOUSE / path.name)  # whole files only, even if this is killed
    return code


if __name__ == "__main__":
    sys.exit(main())
