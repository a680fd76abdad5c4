"""`make bench`: every speed benchmark in turn. Run it on a quiet machine."""

import subprocess
import sys

from benchmarks.datasets import WORK

LARGE = WORK / "scale" / "ml-20m-1" / "kgrec.toml"
BENCHMARKS = (
    ["interfaces"],
    ["serving_speed"],
    ["serving_load"],
    ["recbole_serving"],
    ["kernels"],
    ["sasrec_speed", "--peer-epochs=7"],
    ["recbole_speed"],
    ["embedding_speed"],
    ["prkg_di_speed"],
    ["linking_speed"],
    ["dump_scan"],
    ["scale", "extremes", "--share=1"],
    *(["scale", shape, f"--share={share}"] for shape in ("amazon", "ml-20m") for share in (0.1, 1)),
    ["interfaces", f"--config={LARGE}"],
    ["scale", "ml-20m", "--share=1", "--preset=ml-20m"],
)


def main() -> None:
    failed = []
    for name, *arguments in BENCHMARKS:
        print(f"\n== python -m benchmarks.{name}", *arguments, flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments]).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
