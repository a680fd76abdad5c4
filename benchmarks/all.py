"""`make bench`: the speed benchmarks in turn. Those by the clock need a quiet machine."""

import subprocess
import sys

from benchmarks.datasets import WORK

DENSE, LARGE = (WORK / "scale" / f"{shape}-1" / "kgrec.toml" for shape in ("ml-20m", "million"))
ON_ONE_THREAD = (
    ["recbole_speed"],
    ["implicit_speed"],
    ["ease_speed"],
    ["sasrec_speed", "--peer-epochs=7"],
    ["embedding_speed"],
    ["prkg_di_speed"],
    ["kernels"],
)
BY_THE_CLOCK = (
    ["whole_runs", "ml-latest-small", "beauty-by-time", "gowalla", "online-retail-next-day"],
    ["scale", "ml-20m", "--share=1"],
    ["interfaces"],
    ["interfaces", f"--config={DENSE}"],
    ["serving_speed"],
    ["serving_load", "--requests=1000"],
    ["recbole_serving"],
    ["linking_speed"],
    ["dump_scan", "--lines=30000000"],
    ["scale", "million", "--share=1"],
    ["retrieval", f"--config={LARGE}", "--models=champion", "--exact=50"],
)


def main() -> None:
    failed = []
    for name, *arguments in (*ON_ONE_THREAD, *BY_THE_CLOCK):
        print(f"\n== python -m benchmarks.{name}", *arguments, flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments]).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
