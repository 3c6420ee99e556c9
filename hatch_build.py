"""Compiles the modules that binsync/compiled.py lists: for a wheel, for an editable install, and as `make compile`.

Without a C compiler or Python's headers it says so, and the package is installed as plain Python. Any other failure
is an error.
"""

import os
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parent
PACKAGE = runpy.run_path(str(ROOT / "binsync/compiled.py"))
DIRECTIVES = {
    "language_level": 3,
    # These modules read bytes from the network. No access goes unchecked.
    "boundscheck": True,
    "wraparound": True,
    "nonecheck": True,
    # Annotations are for mypy. Cython would take `str` to exclude its subclasses.
    "annotation_typing": False,
    "auto_pickle": False,
}
FLAGS = "-shared -fPIC -O3 -fwrapv -fno-strict-aliasing -DNDEBUG"
MOST_JOBS = 4  # A container may see all of its host's cores, and have little memory.


def c_command(source: Path, extension: Path) -> list[str]:
    """CC, CFLAGS and LDFLAGS have their usual meaning."""
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")
    if "CC" not in os.environ and not shutil.which(compiler[0]):  # Python was built on another machine.
        compiler = ["cc"]
    flags = shlex.split(" ".join([FLAGS, os.environ.get("CFLAGS", ""), os.environ.get("LDFLAGS", "")]))
    if sys.platform == "darwin":
        flags += "-undefined", "dynamic_lookup"
    headers = [f"-I{sysconfig.get_path(name)}" for name in ("include", "platinclude")]
    return [*compiler, *headers, str(source), *flags, "-o", str(extension)]


def can_compile() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        (empty := Path(folder, "empty.c")).touch()
        try:
            command = [*c_command(empty, Path(folder, "empty.so")), "-include", "Python.h"]
            subprocess.run(command, check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            print("binsync stays uncompiled, and is slower: no C compiler, or no headers of Python", file=sys.stderr)
            return False
    return True


def compile_module(module: str, extension: Path) -> None:
    """The extension appears whole or not at all."""
    extension.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=extension.parent) as folder:
        translated, built = Path(folder, "module.c"), Path(folder, "module.so")
        source = PACKAGE["source_of"](module).relative_to(ROOT)
        directives = ",".join(f"{name}={value}" for name, value in DIRECTIVES.items())
        cython = [sys.executable, "-m", "cython", "--directive", directives, "--output-file", str(translated), source]
        subprocess.run(cython, cwd=ROOT, check=True)
        subprocess.run(c_command(translated, built), check=True)
        built.replace(extension)


def compile_all(extensions: Mapping[str, Path]) -> None:
    with ThreadPoolExecutor(min(MOST_JOBS, os.cpu_count() or 1)) as pool:
        list(pool.map(compile_module, extensions, extensions.values()))


def update_clone() -> None:
    """Compile what has changed, and remove what that replaces."""
    extensions: dict[str, Path] = PACKAGE["clone_extensions"]()
    missing = {module: path.absolute() for module, path in extensions.items() if not path.exists()}
    if missing and can_compile():
        compile_all(missing)
        for module, path in missing.items():
            for former in set(path.parent.glob(f"{module}-*{sysconfig.get_config_var('EXT_SUFFIX')}")) - {path}:
                former.unlink()


class CompilingHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = tempfile.TemporaryDirectory()
        if version == "editable":
            update_clone()
        elif can_compile():
            suffix = sysconfig.get_config_var("EXT_SUFFIX")
            extensions = {module: Path(self.folder.name, module + suffix) for module in PACKAGE["MODULES"]}
            compile_all(extensions)
            build_data["force_include"] |= {str(path): it.replace(".", "/") + suffix for it, path in extensions.items()}
            build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()


if __name__ == "__main__":
    update_clone()
