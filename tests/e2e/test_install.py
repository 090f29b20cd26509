"""marq as it is installed, packaged and built from a clone, used outside the checkout."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from exports import execute, tool
from support import BUILD, ENVIRONMENT, ROOT, run, slow

HAS_CUDA = (BUILD / "libmarq-cuda.so").exists()
PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(fit C)
find_package(marq 0.1 REQUIRED)
add_executable(fit fit.c)
target_link_libraries(fit PRIVATE marq::marq)
"""


def commands():
    return re.findall(r"^  ([a-z]+) ", run("--help").stdout, re.M)


def options(command):
    return re.findall(r"^  (?:-., )?(--[a-z-]+)", run(f"{command} --help").stdout, re.M)


def package(build, folder):
    tool("dpkg-shlibdeps"), tool("file")
    execute("cpack --config", build / "CPackConfig.cmake", "-B", folder)
    return {path.name.split("_")[0]: path for path in Path(folder).glob("*.deb")}


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    return package(BUILD, tmp_path_factory.mktemp("packages"))


@pytest.fixture(scope="module")
def unpacked(packages, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    execute("dpkg-deb --extract", packages["marq"], root)
    return root / "usr"


def test_the_build_takes_no_library_from_the_current_folder():
    for name in "libm.so.6", "libjansson.so.4", "libz.so.1":
        Path(name).write_text("not a library")
    assert run("--version").stdout.startswith("marq ")


def check_loading(prefix):
    """Asking for a GPU makes the library look for a module, whether or not there is one."""
    line = [prefix / "bin/marq", "predict", "m.h5", "plant.csv", "--device", "gpu"]
    done = subprocess.run(line, env={**ENVIRONMENT, "LD_DEBUG": "libs"}, capture_output=True)
    log = done.stderr.decode()
    library = Path(re.search(r"calling init: (.*/libmarq\.so.*)", log)[1]).resolve()
    assert prefix.resolve() in library.parents
    tried = [Path(path).resolve() for path in re.findall(r"file=(.*)/libmarq-cuda\.so", log)]
    assert next(library.parent.glob("marq-*/libmarq-blas.so")).parent in tried
    assert BUILD not in tried


def check_command(prefix):
    marq = prefix / "bin/marq"
    execute(f"{marq} example friedman --rows 200 -o plant.csv")
    line = f"{marq} train plant.csv --device cpu --hidden 5 --iterations 20 --json -o m.h5"
    assert json.loads(execute(line))["train"]["r2"] > 0.8
    assert len(execute(f"{marq} predict m.h5 plant.csv --device cpu").splitlines()) == 201
    check_loading(prefix)


def check_linking(prefix):
    """The manual's program, built by a CMake project of its own and through pkg-config."""
    program = re.search("```c(.*?)```", (ROOT / "docs/library.md").read_text(), re.S)[1]
    Path("fit.c").write_text(program)
    Path("CMakeLists.txt").write_text(PROJECT)
    execute(f"{prefix}/bin/marq example friedman --rows 40 -o plant.csv")
    execute(f"cmake -S . -B linked -DCMAKE_PREFIX_PATH={prefix}")
    execute("cmake --build linked")
    assert "RMSE" in execute("linked/fit")
    folder = next(prefix.glob("lib*/pkgconfig/marq.pc")).parent
    flags = execute("pkg-config --cflags --libs marq", env={"PKG_CONFIG_PATH": folder})
    execute(f"cc -Wall -Wextra -Werror fit.c {flags} -Wl,-rpath,{folder.parent} -o fit")
    assert "RMSE" in execute("./fit")


def test_an_installation_works_after_it_is_moved():
    execute("cmake --install", BUILD, "--prefix", Path("first").resolve())
    prefix = Path("first").rename("second").resolve()
    check_command(prefix)
    library = next(prefix.glob("lib*/libmarq.so"))
    assert re.search(r"soname: \[libmarq\.so\.\d", execute("readelf -d", library))
    assert bool(list(prefix.glob("lib*/marq-*/libmarq-cuda.so"))) == HAS_CUDA
    scripts = {path.name for path in (prefix / "share/marq/jobs").iterdir()}
    assert scripts >= {path.name for path in ROOT.glob("jobs/*.sbatch")}
    assert (prefix / "share/doc/marq/docs/tutorial.md").exists()


def test_the_unpacked_package_trains_and_links(unpacked):
    check_command(unpacked)
    check_linking(unpacked)


def test_only_the_gpus_package_needs_cuda(packages, unpacked):
    depends = execute("dpkg-deb --field", packages["marq"], "Depends")
    assert all(name in depends for name in ["mpi", "hdf5", "jansson", "blas"])
    needs = depends + execute("dpkg-deb --field", packages["marq"], "Recommends")
    assert not re.search("cuda|cublas|nccl|nvidia", needs)
    assert not list(unpacked.rglob("*cuda*.so"))
    assert ("marq-cuda" in packages) == HAS_CUDA
    if HAS_CUDA:
        assert "marq (= " in execute("dpkg-deb --field", packages["marq-cuda"], "Depends")
        assert "/libmarq-cuda.so" in execute("dpkg-deb --contents", packages["marq-cuda"])


def test_the_man_page_has_every_command_and_option(unpacked):
    page = unpacked / "share/man/man1/marq.1"
    line = [tool("groff"), "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", page]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    words = set(re.split(r"[\s,]+", done.stdout))
    for command in commands():
        assert f"marq {command} " in done.stdout and words >= set(options(command))


def test_completion(unpacked):
    def complete(*words):
        script = """source "$0"; compopt() { echo FILES; }
            COMP_WORDS=(marq "$@"); COMP_CWORD=$#; _marq; echo "${COMPREPLY[@]}" """
        path = unpacked / "share/bash-completion/completions/marq"
        return sorted(execute("bash -c", script, path, *words).split())

    assert complete("") == sorted([*commands(), "--help", "--version"])
    for command in commands():
        assert complete(command, "--") == sorted(options(command))
    assert complete("train", "--method", "s") == ["scg", "sgd"]
    assert complete("train", "--device", "=", "g") == ["gpu"]
    assert complete("train", "--device", "=") == ["auto", "cpu", "gpu"]
    assert complete("export", "--format", "f") == ["fortran"]
    assert complete("example", "s") == ["spirals"]
    assert complete("train", "--seed", "") == []
    for before in ["-o", "--init", "--json"]:
        assert complete("train", before, "") == ["FILES"]


@slow
def test_dpkg_installs_and_removes_it(packages):
    known = subprocess.run([tool("dpkg"), "--status", "marq"], capture_output=True).returncode == 0
    if os.geteuid() != 0 or known:
        pytest.skip("needs root, and a machine without the package")
    try:
        execute("dpkg --install", packages["marq"])
        check_command(Path("/usr"))
        check_linking(Path("/usr"))
        execute("cc fit.c -lmarq -o plain")
        assert "RMSE" in execute("./plain")
    finally:
        execute("dpkg --purge marq")
    assert not Path("/usr/bin/marq").exists() and not list(Path("/usr").glob("lib*/*marq*"))


@slow
def test_a_clone_builds_and_installs():
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    execute("git clone --quiet", ROOT.as_uri(), "clone")
    settings = {name: value for name, value in ENVIRONMENT.items() if name != "MARQ_BUILD"}
    shown = execute("clone/jobs/quickstart.sh -DMARQ_CUDA=OFF -DMARQ_TESTS=OFF", env=settings)
    assert "rmse" in shown
    prefix = Path("installed").resolve()
    execute("cmake --install clone/build --prefix", prefix)
    shutil.rmtree("clone")
    check_command(prefix)
    check_linking(prefix)
