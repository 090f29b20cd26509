"""Several ranks give one rank's results, once, and fail together."""

from pathlib import Path

import numpy as np
import pytest
from launching import mock_gpus
from support import (
    DEVICE,
    LONG,
    SHORT,
    close,
    clusters,
    fitted,
    refused,
    regression,
    result,
    run,
    stored,
    strict_json,
    train,
    weights,
    write_csv,
    write_h5,
    write_regression,
)

SOLVERS = ["normal", "dual", "iterative"]
SPLIT = "data.h5 --target 5:6 --weights 1 --hidden 4 --iterations 5 --test 0.2"


@pytest.fixture
def data(in_empty_folder):
    """Weighted, with two targets and missing cells, and long enough for a sample to be a part."""
    table = regression(601)
    targets = np.c_[table[:, 3], table[:, 0] * table[:, 1]]
    table[::11, 2] = targets[::13, 0] = np.nan
    write_h5("data.h5", inputs=np.c_[np.arange(601) % 4, table[:, :3]], targets=targets)


def assert_same_run(report, expected, path, expected_path):
    close(weights(path), weights(expected_path))
    for name in ("input/centre", "input/spread", "input/fill", "output/centre", "output/spread"):
        close(stored(path, name), stored(expected_path, name), 1e-13)
    for name in ("train", "validation", "test"):
        assert report[name] == pytest.approx(expected[name], rel=1e-8)


@pytest.mark.parametrize("ranks", [2, 3, 5])
@pytest.mark.parametrize("solver", SOLVERS)
def test_ranks_agree_to_rounding(data, solver, ranks):
    expected = train(f"{SPLIT} --solver {solver} -o one.h5")
    report = train(f"{SPLIT} --solver {solver} -o many.h5", ranks=ranks)
    assert (report["ranks"], report["solver"]) == (ranks, solver)
    assert report["transport"] == "mpi" or DEVICE == "gpu"
    assert_same_run(report, expected, "many.h5", "one.h5")


@pytest.mark.parametrize("solver", SOLVERS)
def test_ranks_agree_with_geodesic_acceleration(data, solver):
    line = f"{SPLIT} --solver {solver} --geodesic yes"
    close(fitted(line, ranks=3), fitted(line))


@pytest.mark.parametrize("solver", SOLVERS)
def test_more_ranks_than_rows(solver):
    write_csv("tiny.csv", regression(4))
    line = f"tiny.csv --hidden 2 --iterations 3 --validation 0.25 --solver {solver}"
    close(fitted(line, ranks=5), fitted(line))


def test_classes_are_agreed_though_each_rank_sees_only_its_own():
    x, labels = clusters(90, 3)
    write_h5("sorted.h5", inputs=x, targets=7 - 3 * labels)
    line = f"sorted.h5 --task classify {SHORT}"
    assert train(f"{line} -o model.h5", ranks=3)["classes"] == ["1", "4", "7"]
    close(weights("model.h5"), fitted(line))


def test_a_missing_category_on_one_rank_is_known_to_all(plant):
    write_csv("data.csv", [["" if n == 119 else "ab"[n % 2], *row] for n, row in enumerate(plant)])
    close(fitted(f"data.csv {SHORT}", ranks=3), fitted(f"data.csv {SHORT}"))


def test_early_stopping_is_collective_and_repeats_bit_for_bit(plant):
    line = "plant.csv --hidden 20 --patience 3 --regularization 0"
    assert train(f"{line} -o model.h5", ranks=3)["stop"] == "validation"
    close(fitted(line, ranks=3), weights("model.h5"), 0)


def test_every_command_answers_once(plant):
    train(f"plant.csv {SHORT} -o model.h5")
    text = Path("plant.csv").read_text()
    for line in ("predict model.h5 -", "inspect plant.csv", "example blobs --rows 9", "--version"):
        assert run(line, ranks=2, stdin=text).stdout == run(line, stdin=text).stdout
    line = "eval model.h5 plant.csv"
    assert result(line, ranks=3) == pytest.approx(result(line), rel=1e-12)


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize(
    "line, words",
    [
        ("train word.csv -o model.h5", ["word.csv", "line 122", "oops"]),
        ("train infinite.h5 -o model.h5", ["infinite.h5", "119", "infinite"]),
        ("eval model.h5 infinite.h5", ["infinite.h5", "119", "infinite"]),
        ("predict model.h5 absent.csv", ["absent.csv"]),
        ("train plant.csv --iterations many", ["--iterations", "many"]),
        ("train plant.csv -o absent/model.h5", ["absent/model.h5"]),
        ("train plant.csv --memory 1K", ["memory"]),
    ],
)
def test_bad_input_ends_every_rank_with_one_message(plant, line, words, ranks):
    train(f"plant.csv {SHORT} -o model.h5")
    before = Path("model.h5").read_bytes()
    write_csv("word.csv", [*plant, [1, "oops", 3, 4]], "a,b,c,y")
    plant[119, 0] = np.inf
    write_regression("infinite.h5", plant)
    refused(line, *words, ranks=ranks)
    assert Path("model.h5").read_bytes() == before


def test_standard_input_is_refused_where_every_rank_must_read_it(plant):
    refused("train -", "standard input", ranks=2, stdin=Path("plant.csv").read_text())


def test_a_job_run_alone_does_not_start_mpi(plant):
    broken_mpi = {"OMPI_MCA_pml": "absent"}
    assert train(f"plant.csv {SHORT}", env=broken_mpi)["ranks"] == 1


@pytest.mark.parametrize(
    "visible, taken, transport",
    [
        ("$((1 - ${OMPI_COMM_WORLD_RANK:-$PMI_RANK}))", [1, 0], "nccl"),
        ("012", [0, 1], "nccl"),
        ("01", [0, 1, 0], "mpi"),
    ],
    ids=["its own", "all", "too few"],
)
def test_a_rank_may_see_only_its_own_gpu_or_all(plant, visible, taken, transport):
    done = run(
        f"train plant.csv {SHORT} --device gpu --json",
        len(taken),
        env=mock_gpus(nccl=True),
        wrapper=["sh", "-c", f'MOCK_GPUS={visible} exec "$@"', "sh"],
    )
    layout = strict_json(done.stdout)["layout"]
    assert [rank["gpu"][:6] for rank in layout["ranks"]] == [f"GPU-0{1 + gpu}" for gpu in taken]
    assert (layout["gpus"], layout["transport"]) == (2, transport)
    assert done.stderr.count("share a GPU") == (transport == "mpi")


@pytest.mark.gpu
@pytest.mark.parametrize("solver", SOLVERS)
def test_the_gpu_agrees_with_the_cpu(data, solver):
    line = f"{SPLIT} --solver {solver}"
    expected = train(f"{line} --device cpu -o cpu.h5")
    report = train(f"{line} --device gpu -o gpu.h5")
    assert report["device"] == "gpu"
    assert_same_run(report, expected, "gpu.h5", "cpu.h5")
    line = "eval gpu.h5 data.h5 --device"
    assert result(f"{line} gpu") == pytest.approx(result(f"{line} cpu"), rel=1e-12)


@pytest.mark.gpu
@pytest.mark.parametrize("ranks", [2, 4])
@pytest.mark.parametrize("solver", SOLVERS)
def test_real_nccl_agrees_with_one_rank(data, solver, ranks):
    """NCCL lets ranks share a GPU if each seems to be on a host of its own."""
    line = f"{SPLIT} --solver {solver} --device gpu"
    expected = train(f"{line} -o one.h5")
    report = train(
        f"{line} --reduce nccl -o many.h5",
        ranks=ranks,
        env={"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"},
        wrapper=["sh", "-c", 'NCCL_HOSTID=host$$ exec "$@"', "sh"],
    )
    assert report["transport"] == "nccl"
    assert_same_run(report, expected, "many.h5", "one.h5")


@pytest.mark.gpu
def test_ranks_that_share_a_gpu_say_so_and_use_mpi(plant):
    only_one = ["sh", "-c", 'CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES:-0};'
                'CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES%%,*} exec "$@"', "sh"]  # fmt: skip
    done = run(f"train plant.csv {SHORT} --device gpu --json", ranks=2, wrapper=only_one)
    assert '"transport": "mpi"' in done.stdout and done.stderr.count("share a GPU") == 1


@pytest.mark.gpu
def test_auto_takes_the_gpu_only_for_a_long_job(plant):
    assert result("train plant.csv")["device"] == "cpu"
    assert result(f"train plant.csv {LONG}")["device"] == "gpu"
