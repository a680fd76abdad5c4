"""`make bench`: every speed benchmark in turn. Run it on a quiet machine."""

import subprocess
import sys

from benchmarks.datasets import WORK

DENSE, LARGE = (WORK / "scale" / f"{shape}-1" / "kgrec.toml" for shape in ("ml-20m", "million"))
BENCHMARKS = (
    ["whole_runs"],
    *(["scale", shape, "--share=1"] for shape in ("ml-20m", "million", "amazon", "extremes")),
    ["retrieval", f"--config={LARGE}"],
    ["interfaces"],
    ["interfaces", f"--config={DENSE}"],
    ["serving_speed"],
    ["serving_load"],
    ["recbole_serving"],
    ["recbole_speed"],
    ["implicit_speed"],
    ["ease_speed"],
    ["sasrec_speed", "--peer-epochs=7"],
    ["embedding_speed"],
    ["prkg_di_speed"],
    ["kernels"],
    ["linking_speed"],
    ["dump_scan"],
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
