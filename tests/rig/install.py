"""Unpacks Debian's AMD SMI packages into a prefix of their own."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
HOME = Path(os.environ.get("RIG_HOME") or Path.home() / ".cache/amdsmi-rig").resolve()
PACKAGES = HOME / "packages"  # Debian's files, unpacked
PREFIX = HOME / "amdsmi"  # bin, include and lib, laid out like a ROCm install
ROCTX = HOME / "roctx"  # include and lib
READY = HOME / "ready"  # written last; holds the packages' versions
LIBDIR = f"usr/lib/{platform.machine()}-linux-gnu"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
WANTED = ("amd-smi", "libamd-smi-dev", "libdrm-dev")
RUNTIME = ("libc6", "libstdc++6", "libgcc-s1")  # these take the place of the host's copies


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def host_mirror() -> str:
    """The Debian mirror this machine's apt already uses."""
    for line in output("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").split():
        if line.rstrip("/").endswith("/debian"):
            return line
    sys.exit("rig: apt knows no Debian mirror; name one with --mirror")


def download(folder: Path, mirror: str, suite: str, wanted: tuple[str, ...] = WANTED) -> dict[str, Path]:
    """Fetches the packages and all they depend on, leaving the host's apt state alone."""
    for path in "lists/partial", "archives/partial":
        (folder / path).mkdir(parents=True)
    (folder / "status").touch()
    (folder / "sources.list").write_text(f"deb [signed-by={KEYRING} target=Packages] {mirror} {suite} main\n")
    settings = {
        "Dir::Etc::sourcelist": folder / "sources.list",
        "Dir::Etc::sourceparts": "-",
        "Dir::Cache": folder,
        "Dir::State": folder,
        "Dir::State::status": folder / "status",
        "APT::Sandbox::User": "root",
    }
    apt = ["apt-get", "-qq"] + [f"-o{key}={value}" for key, value in settings.items()]
    output(*apt, "--error-on=any", "update")
    output(*apt, "install", "--download-only", "--no-install-recommends", *wanted)
    return {deb.name.split("_")[0]: deb for deb in folder.glob("archives/*.deb")}


def setup(mirror: str | None, suite: str) -> None:
    READY.unlink(missing_ok=True)
    for folder in PACKAGES, PREFIX, HOME / "runtime":
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        debs = download(Path(scratch), mirror or host_mirror(), suite)
        for name, deb in debs.items():
            output("dpkg-deb", "-x", deb, HOME / "runtime" if name in RUNTIME else PACKAGES)
        versions = {name: output("dpkg-deb", "-f", debs[name], "Version").strip() for name in ("amd-smi", "libc6")}

    for name in "bin", "lib", "include":
        (PREFIX / name).mkdir()
    (PREFIX / "include/amd_smi").symlink_to(PACKAGES / "usr/include/amd_smi")
    for pattern in "libamd_smi.so*", "libe_smi*.so*", "libnl-*.so*", "libmnl.so*":
        for library in (PACKAGES / LIBDIR).glob(pattern):
            (PREFIX / "lib" / library.name).symlink_to(library)
    output(
        os.environ.get("CC", "cc"),
        "-O2",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-shared",
        "-fPIC",
        HERE / "drm_standin.c",
        "-idirafter",
        PACKAGES / "usr/include",
        "-isystem",
        PACKAGES / "usr/include/libdrm",
        "-o",
        PREFIX / "lib/libdrm_amdgpu.so.1",
    )
    for name in "libdrm_amdgpu.so", "libdrm.so.2":  # the names that older AMD SMI releases load
        (PREFIX / "lib" / name).symlink_to("libdrm_amdgpu.so.1")
    launcher = PREFIX / "bin/amd-smi"
    launcher.write_text(
        f'#!/bin/sh\nLD_LIBRARY_PATH="$LD_LIBRARY_PATH:{PACKAGES / LIBDIR}" '
        f'exec "{PACKAGES}/usr/bin/python3" -Es "{PACKAGES}/usr/bin/amd-smi" "$@"\n'
    )
    launcher.chmod(0o755)
    READY.write_text(json.dumps(versions) + "\n")


def setup_roctx(mirror: str | None, suite: str) -> None:
    """The library needs only a libc that every supported Debian has, so it also runs outside a node."""
    HOME.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=HOME) as name:
        scratch = Path(name)
        for package, deb in download(scratch, mirror or host_mirror(), suite, ("libroctx-dev",)).items():
            if package.startswith("libroctx"):
                output("dpkg-deb", "-x", deb, scratch / "files")
        (scratch / "prefix").mkdir()
        (scratch / "files" / LIBDIR).rename(scratch / "prefix/lib")
        (scratch / "files/usr/include/roctracer").rename(scratch / "prefix/include")
        (scratch / "prefix").rename(ROCTX)
