"""The Spack recipe of smitap."""

from pathlib import Path

from spack.package import EnvironmentModifications, Executable, Prefix, Spec, depends_on, license, requires, version
from spack_repo.builtin.build_systems.generic import Package


class Smitap(Package):
    """AMD GPU telemetry as named events, read inside your own process: a command and a C library."""

    git = Path(__file__).resolve().parents[6].as_uri()

    license("MIT")

    version("main", branch="main")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("rust@1.88:", type="build")
    depends_on("binutils+ld", type="build")

    sanity_check_is_file = ["bin/smitap", "include/smitap.h", "lib/libsmitap.a"]

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        # Cargo's downloads stay out of the user's home.
        env.set("CARGO_HOME", str(Path(self.stage.path, "cargo")))

    def install(self, spec: Spec, prefix: Prefix) -> None:
        Executable("./install.sh")(prefix)
