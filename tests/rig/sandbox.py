"""Starts a command in a mount namespace where a node is /sys and /dev."""

import ctypes
import json
import os
import signal
import sys
from pathlib import Path

from install import HOME, LIBDIR, PREFIX, READY
from tree import WITHHELD

CLONE_NEWNS, CLONE_NEWIPC, CLONE_NEWUSER = 0x20000, 0x8000000, 0x10000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
PR_CAPBSET_DROP, CAP_SYS_NICE = 24, 23
libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int, what: str | Path) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(what))


def mount(
    source: str | Path,
    target: str | Path,
    kind: bytes | None = None,
    flags: int = MS_BIND | MS_REC,
    data: bytes | None = None,
) -> None:
    checked(libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), data), target)


def enter_namespace() -> None:
    """Gets a mount namespace, through a user namespace if need be. The user id stays."""
    uid, gid = os.getuid(), os.getgid()
    if libc.unshare(CLONE_NEWNS) != 0:
        checked(libc.unshare(CLONE_NEWUSER | CLONE_NEWNS), "unshare")
        for name, text in ("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1"):
            Path("/proc/self", name).write_text(text)
    mount("none", "/", flags=MS_REC | MS_PRIVATE)
    if os.environ.get("SMITAP_RIG_OWN_IPC"):
        checked(libc.unshare(CLONE_NEWIPC), "unshare")


def mount_node(folder: Path) -> None:
    for kept in "devices/system", "fs":  # the host's CPUs and cgroups
        mount(f"/sys/{kept}", folder / "sys" / kept)
    mount(folder / "sys", "/sys")

    host, made = (Path(f"/proc/self/fd/{os.open(path, os.O_PATH)}") for path in ("/dev", folder / "dev"))
    mount("tmpfs", "/dev", b"tmpfs", 0, b"mode=755")
    basics = "null", "zero", "full", "random", "urandom", "tty", "pts", "ptmx", "fd", "stdin", "stdout", "stderr"
    for source in [host / name for name in basics] + list(made.iterdir()):
        target = Path("/dev", source.name)
        if source.name == "ptmx":
            target.symlink_to("pts/ptmx")
        elif source.is_symlink():
            target.symlink_to(os.readlink(source))
        elif source.name == "kfd":  # a link, unlike a mount, can be replaced from inside
            target.symlink_to(folder / "dev/kfd")
        elif source.exists():
            (target.mkdir if source.is_dir() else target.touch)()
            mount(source, target)


def mount_runtime(wanted: str) -> None:
    """Lays the packages' newer glibc and libstdc++ over the host's, which the library cannot use."""

    def release(version: str) -> list[int]:
        return [int(part) for part in version.split("-")[0].split(".")[:2]]

    if release(str(os.confstr("CS_GNU_LIBC_VERSION")).split()[1]) < release(wanted):
        for library in (HOME / "runtime" / LIBDIR).glob("*.so*"):
            if (old := Path("/", LIBDIR, library.name)).exists():
                mount(library, old.resolve())


def confine() -> None:
    """Makes the file for withheld nodes. Without CAP_SYS_NICE, our caller's timer slack opens and then gives EPERM."""
    Path(WITHHELD).symlink_to(f"/proc/{os.getppid()}/timerslack_ns")
    checked(libc.prctl(PR_CAPBSET_DROP, ctypes.c_ulong(CAP_SYS_NICE), 0, 0, 0), "prctl")


def run(node: Path, command: list[str], confined: bool) -> None:
    enter_namespace()
    mount_node(node.resolve())
    if confined:
        confine()
    mount_runtime(json.loads(READY.read_text())["libc6"])
    os.environ["PAPI_AMDSMI_ROOT"] = str(PREFIX)
    os.environ.setdefault("SMITAP_SETTINGS_DIR", str(node.resolve() / "settings"))  # not among the host's own
    for variable, folder in ("PATH", "bin"), ("LD_LIBRARY_PATH", "lib"):
        os.environ[variable] = ":".join(filter(None, [str(PREFIX / folder), os.environ.get(variable)]))
    for ignored in signal.SIGPIPE, signal.SIGXFSZ:  # Python's choice would outlive the exec
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"rig: {command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)
