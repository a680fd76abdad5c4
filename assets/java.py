"""The check for Java, which is cheap enough to make before any work."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from kgrec.models.errors import KgrecError

OLDEST_JAVA = 17
INSTALL_COMMANDS = {
    "darwin": "`brew install --cask temurin@17`",
    "win32": "`winget install EclipseAdoptium.Temurin.17.JRE`",
    # Not default-jre-headless, which is Java 11 on Ubuntu 22.04.
    "linux": "`sudo apt-get install openjdk-17-jre-headless` (21 on Debian 13)",
}


def require_java() -> None:
    """Look where Spark will: under JAVA_HOME if that is set, and otherwise on the PATH."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(home, "bin") if home else None)
    version = _major_version(java) if java else None
    if version is not None and version >= OLDEST_JAVA:
        return
    place = f"under JAVA_HOME ({home})" if home else "on the PATH"
    found = f"there is no working Java {place}" if version is None else f"the one {place} is Java {version}"
    command = INSTALL_COMMANDS.get(sys.platform, INSTALL_COMMANDS["linux"])
    raise KgrecError(
        f"Spark needs Java {OLDEST_JAVA} or later, and {found}. Install it with {command}, or point JAVA_HOME at one."
    )


def _major_version(java: str) -> int | None:
    try:
        answer = subprocess.run([java, "-version"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    # Up to Java 8 the version reads "1.8.0".
    match = re.search(r'version "(?:1\.)?(\d+)', answer.stderr)
    return int(match[1]) if match else None
