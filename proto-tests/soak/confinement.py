"""A disk of a node's own, and a cap on its memory. Both need root."""

import errno
import os
import subprocess
from pathlib import Path

MIB = 1 << 20
IMAGE = "tallyd-soak"
SYSTEM_FOLDERS = ("/usr", "/lib", "/lib64")


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


class SmallDisk:
    """A loop mount, because the pages of a tmpfs would count against the memory cap."""

    def __init__(self, folder: Path, mebibytes: int) -> None:
        self.folder = folder
        self.ballast = folder / "ballast"
        image = folder.with_suffix(".ext4")
        with image.open("wb") as file:
            file.truncate(mebibytes * MIB)
        run("mkfs.ext4", "-q", "-m", "0", image)
        run("mount", "-o", "loop", image, folder)

    def fill(self) -> None:
        """Takes all that is free now."""
        with self.ballast.open("ab") as file:
            piece = 256 * MIB
            while piece >= 1024:
                try:
                    size = os.fstat(file.fileno()).st_size
                    os.posix_fallocate(file.fileno(), size, piece)
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
                    piece //= 4

    def free(self) -> None:
        self.ballast.unlink(missing_ok=True)

    def unmount(self) -> None:
        run("umount", self.folder)


class MemoryCap:
    """Has Docker make the cgroup. The image is empty, and borrows the host's libraries."""

    def __init__(self, mebibytes: int) -> None:
        self.limit = f"{mebibytes}m"
        empty_archive = bytes(1024)
        subprocess.check_output(["docker", "import", "-", IMAGE], input=empty_archive)

    def command(self, name: str, binary: Path, folder: Path) -> list[str | Path]:
        shown = [*(path for path in SYSTEM_FOLDERS if Path(path).exists()), binary]
        return [
            *("docker", "run", "--rm", "--name", name, "--network", "host"),
            *("--memory", self.limit, "--memory-swap", self.limit),
            *("--env", "TALLYD_CLUSTER_SECRET", f"--volume={folder}:{folder}"),
            *(f"--volume={path}:{path}:ro" for path in shown),
            *(IMAGE, binary),
        ]

    def pid(self, name: str) -> int:
        return int(run("docker", "inspect", "--format", "{{.State.Pid}}", name))

    def remove(self) -> None:
        run("docker", "rmi", IMAGE)
