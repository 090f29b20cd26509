"""Every format gives the model of the clean CSV file, directly and through marq convert."""

import gzip
import os
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import (
    SANITIZED,
    SHORT,
    SLOW,
    close,
    fitted,
    peak_bytes,
    predict,
    predicted,
    refused,
    result,
    run,
    stored,
    train,
    weights,
    write_csv,
    write_h5,
)

IDX_TYPES = {"u1": 0x08, "i1": 0x09, "i2": 0x0B, "i4": 0x0C, "f4": 0x0D, "f8": 0x0E}


def write_idx(path, array):
    kind = array.dtype.str[1:]
    header = struct.pack(f">HBB{array.ndim}I", 0, IDX_TYPES[kind], array.ndim, *array.shape)
    content = header + array.astype(f">{kind}").tobytes()
    Path(path).write_bytes(gzip.compress(content) if path.endswith(".gz") else content)


def write_lines(path, head, lines):
    Path(path).write_text(head + "".join(" ".join(map(str, line)) + "\n" for line in lines))


def write_matlab(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array.T, compression="gzip")
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def write_every_format(table):
    """Returns each file with its options."""
    x, y, rows = table[:, :3], table[:, 3], len(table)
    write_lines("fann", f"{rows} 3 1\n", [part for row in table for part in (row[:3], row[3:])])
    write_lines("svm", "", [[r[3], *(f"{j + 1}:{r[j]}" for j in range(3))] for r in table])
    head = f"% {rows}\n% 6\n% 9 1 1 1 1 0\n% Key a b c y note\n"
    write_lines("lrn", head, [[n, *row, n % 3] for n, row in enumerate(table)])
    write_idx("x.idx.gz", x)
    write_idx("y.idx", y)
    np.save("table.npy", table)
    np.save("x.npy", np.asfortranarray(x.astype(">f8")))
    np.save("y.npy", y)
    write_matlab("data.mat", X=x, T=y[None])
    with h5py.File("packed.h5", "w") as file:
        file.create_dataset("run/x", data=x, compression="lzf", shuffle=True, fletcher32=True)
        file.create_dataset("run/y", data=y, compression="gzip")
    return [
        *(
            "fann",
            "svm",
            "lrn --target y",
            "table.npy",
            "x.idx.gz --labels y.idx",
            "x.npy --labels y.npy",
        ),
        "data.mat --inputs-path X --targets-path T",
        "packed.h5 --inputs-path run/x --targets-path run/y",
    ]


def same_model(first, second):
    names = ["layers/1/weights", "input/centre", "input/spread", "input/fill"]
    for group in ("input", "output"):
        names += [f"{group}/{name}" for name in ("names", "positions", "categories")]
    for name in names:
        assert np.array_equal(stored(first, name), stored(second, name)), name


def converts_faithfully(line):
    train(f"{line} {SHORT} -o direct.h5")
    run(f"convert {line} -o converted.h5")
    train(f"converted.h5 {SHORT} -o indirect.h5")
    same_model("direct.h5", "indirect.h5")


def test_every_format_gives_the_same_model(plant):
    expected = fitted(f"plant.csv {SHORT}")
    for line in write_every_format(plant):
        converts_faithfully(line)
        close(weights("direct.h5"), expected, 0)
    close(fitted(f"svm {SHORT}", ranks=3), expected)
    assert not list(Path().glob(".marq*"))


@pytest.mark.parametrize("kind", [*IDX_TYPES, "u2", "u4", "u8", "i8", "f2", "b1"])
def test_every_type_of_number(kind):
    array = np.random.default_rng(0).normal(0, 40, (5, 2, 3))
    array = (abs(array) if kind[0] == "u" else array > 0 if kind == "b1" else array).astype(kind)
    np.save("c.npy", array)
    np.save("f.npy", np.asfortranarray(array.astype(f">{kind}")))
    files = ["c.npy", "f.npy"]
    if kind in IDX_TYPES:
        write_idx("idx", array)
        files.append("idx")
    for file in files:
        run(f"convert {file} -o out.h5")
        assert np.array_equal(stored("out.h5", "inputs"), array.reshape(5, 6))


def test_images_share_one_spread_and_their_labels_are_classes():
    random = np.random.default_rng(0)
    images, labels = random.integers(0, 256, (40, 2, 3), "u1"), np.arange(40, dtype="u1") % 3
    images[1:, 0, 0] = 0
    write_idx("images.gz", images)
    write_idx("labels.gz", labels)
    line = "images.gz --labels labels.gz"
    scores = train(f"{line} --test images.gz --test-labels labels.gz {SHORT} -o m.h5")
    assert scores["classes"] == ["0", "1", "2"] and scores["test"] == scores["train"]
    close(stored("m.h5", "input/spread"), [images.var(0).mean() ** 0.5] * 6)
    close(stored("m.h5", "input/centre"), images.mean(0).ravel())
    assert train(f"{line} --task regress {SHORT}")["outputs"] == 1
    converts_faithfully(line)
    close(predicted("indirect.h5 images.gz"), predicted("m.h5 converted.h5"), 0)
    refused("train images.gz", "--labels")


def test_esom_classes_go_by_key():
    keys = np.arange(30)
    write_lines("data.lrn", "% 30\n% 2\n% 9 1\n% Key x\n", np.c_[keys, keys % 7])
    write_lines("same.cls", "% 30\n", np.c_[keys, keys % 7 > 3])
    write_lines("back.cls", "% 30\n", np.c_[keys, keys % 7 > 3][::-1])
    write_lines("other.cls", "% 30\n", np.c_[keys + 1, keys % 7 > 3])
    expected = fitted(f"data.lrn --labels same.cls {SHORT}")
    close(fitted(f"data.lrn --labels back.cls {SHORT}"), expected, 0)
    refused("train data.lrn --labels other.cls", "data.lrn, line 5", "key 0")
    assert result("convert data.lrn -o map.h5")["targets"] == []


def test_sparse_rows_may_lack_or_add_features():
    write_lines("train", "", [[n % 2, f"0:{n}", f"2:{n % 2}", f"3:{n % 5}"] for n in range(30)])
    train(f"train {SHORT} -o m.h5")
    write_lines("fewer", "", [["1:0", "2:1"]])
    write_lines("more", "", [[1, "2:1", "9:4"]])
    write_csv("dense.csv", [[0, 0, 1, 0]])
    for file in ("fewer", "more"):
        close(predicted(f"m.h5 {file}"), predicted("m.h5 dense.csv"), 0)


def test_sparse_files_must_count_from_the_same_index():
    write_lines("train", "", [[n % 2, f"1:{n}", f"2:{n % 5}"] for n in range(30)])
    train(f"train {SHORT} -o m.h5")
    write_lines("zero", "", [[1, "0:7", "1:2"]])
    refused("predict m.h5 zero", "index 0")
    train("zero --iterations 0 -o m.h5")
    refused("predict m.h5 train", "from 1")


def test_a_missing_code_with_a_decimal_comma_is_ambiguous():
    Path("de.csv").write_text("a;b\n2,5;9\n-99,9;3\n")
    refused("inspect de.csv --missing -99,9", "line 3", "-99.9")
    for codes, missing in [("-99.9", [1, 0]), ("-99.0,9", [0, 1]), ("-98,9", [0, 1])]:
        columns = result(f"inspect de.csv --missing {codes}")["columns"]
        assert [column["missing"] for column in columns] == missing


def test_hdf5_classes_may_be_strings(plant):
    classes = np.where(plant[:, 3] > 10, "größer", "low")
    write_csv("text.csv", np.c_[plant[:, :3], classes])
    write_h5("text.h5", inputs=plant[:, :3], targets=classes.astype(object))
    close(fitted(f"text.h5 {SHORT}"), fitted(f"text.csv {SHORT}"), 0)
    run("convert text.csv -o coded.h5")
    for line, missing in [
        ("text.h5 --missing low,0", sum(classes == "low")),
        ("coded.h5 --missing 0", 0),
    ]:
        assert result(f"inspect {line}")["columns"][-1]["missing"] == missing


def test_a_converted_file_recalls_its_columns(plant):
    rows = [[f"r{n}", n % 3, *row[:3], ["u", "v", ""][n % 4 % 3]] for n, row in enumerate(plant)]
    write_csv("bare.csv", rows)
    converts_faithfully("bare.csv --target 2 --task classify --ignore 4")
    expected = predicted("direct.h5 bare.csv")
    for line in ("indirect.h5 bare.csv", "direct.h5 converted.h5"):
        close(predicted(line), expected, 0)
    assert result("eval direct.h5 converted.h5") == result("eval direct.h5 bare.csv")
    run("convert bare.csv -o other.h5")
    close(predicted("direct.h5 other.h5"), expected, 0)
    run("convert bare.csv --ignore 3 -o other.h5")
    refused("predict direct.h5 other.h5", "without column 3")
    write_h5("codes.h5", inputs=np.c_[plant[:, :3], np.arange(120) % 3], targets=plant[:, 3])
    converts_faithfully("codes.h5 --categories 4")


def test_convert_takes_a_pipe_and_leaves_nothing_after_a_failure(plant):
    text = Path("plant.csv").read_text()
    assert result("convert - --target none -o all.h5", stdin=text)["inputs"] == 4
    refused("convert - -o all.h5", "line 122", "oops", stdin=text + "1,oops,3,4\n")
    refused("convert plant.csv -o out.csv", ".h5")
    refused("convert all.h5 -o all.h5", "replace")
    assert np.array_equal(stored("all.h5", "inputs"), plant)
    assert sorted(os.listdir()) == ["all.h5", "plant.csv"]


@pytest.mark.skipif(SANITIZED, reason="ASan keeps freed memory")
def test_convert_needs_no_memory_for_rows():
    kilobytes = []
    for rows in (500_000, 1_500_000):
        Path("long.csv").write_text("7,1,2,3,4,5,6,7\n" * rows)
        kilobytes.append(peak_bytes("convert long.csv -o long.h5") / 1024)
    os.remove("long.h5")
    assert kilobytes[1] - kilobytes[0] < 16_000  # the further rows are 64 MB as doubles


def test_kept_columns_stay_as_they_are_written(plant):
    train(f"plant.csv {SHORT} -o m.h5")
    names = ["007", "NA", "=1+1", 'a;"b"\nc', "12345678901234567890", "", "x" * 2000]
    rows = [
        [name, *(str(x).replace(".", ",") for x in plant[n])] for n, name in enumerate(names * 2)
    ]
    write_csv("new.csv", rows, "id,a,b,c,y", delimiter=";")
    header, cells = predict("m.h5 new.csv --keep id,y --keep 2")
    assert header == ["id", "a", "actual_y", "y"]
    assert list(cells[:7, 0]) == [name.replace("=", "'=") for name in names]
    close(cells[:, 1:], np.c_[plant[:14, [0, 3]], predicted("m.h5 new.csv")], 0)
    write_csv("again.csv", plant[:, [0, 1, 2, 3, 3]], "a,b,c,actual_y,y")
    assert predict("m.h5 again.csv --keep 4:5")[0] == ["actual_y", "actual_actual_y", "y"]
    write_h5("new.h5", inputs=plant[:, :3], targets=np.arange(120) + 2**53 - 120)
    assert predict("m.h5 new.h5 --keep 4")[1][-1, 0] == str(2**53 - 1)
    write_h5("new.h5", inputs=plant[:, :3], targets=np.arange(120) + 2**60)
    refused("predict m.h5 new.h5 --keep 4 -o out.csv", "exactly")
    refused("predict m.h5 new.csv --keep id -o out.h5", "CSV")


def test_a_model_recalls_its_missing_codes(plant):
    plant[5, 1] = -999
    write_csv("coded.csv", plant)
    plant[5, 1] = np.nan
    write_csv("clean.csv", plant)
    train(f"coded.csv --missing -999 {SHORT} -o m.h5")
    close(predicted("m.h5 coded.csv"), predicted("m.h5 clean.csv"), 0)
    assert "codes -999" in run("export m.h5 --format h").stderr
    more = "--init m.h5 --iterations 2"
    close(fitted(f"coded.csv {more}"), fitted(f"clean.csv {more}"), 0)


BAD = {
    "empty": (b"", "empty"),
    "header": (b"a,b\n", "no rows"),
    "ragged": (b"a,b\n1,2\n3\n4,5\n", "line 3"),
    "quote": (b'a,b\n1,2\n"3,4\n', "line 3"),
    "cut.gz": (gzip.compress(b"1,2\n3,4\n" * 99)[:-9], "truncated"),
    "cut.idx": (b"\0\0\x08\x02\0\0\xff\xff\0\0\0\x02\x01", "truncated"),
    "workbook": (b"PK\x03\x04\0\0", "Excel"),
}


@pytest.mark.parametrize("name", [*BAD, "."])
def test_bad_files_end_all_ranks_with_the_cause(name):
    if name in BAD:
        Path(name).write_bytes(BAD[name][0])
    cause = BAD[name][1] if name in BAD else "directory"
    refused(f"convert {name} -o out.h5", cause)
    refused(f"train {name}", cause, ranks=2 if SLOW or "." in name else 1)


def test_arrays_of_other_things_are_refused():
    for array in (np.array(["a", "b"]), np.zeros(3, complex), np.zeros(3, [("a", "f8")])):
        np.save("odd.npy", array)
        refused("inspect odd.npy", "integers or floats")


def test_threads_share_the_rows_of_arrays():
    rows = np.random.default_rng(0).integers(0, 3, (9000, 8)).astype("f4")
    np.save("t.npy", rows)
    run("convert t.npy --target none --threads 2 -o t.h5")
    with h5py.File("t.h5", "r+") as file:
        file["inputs"].attrs["categories_1"] = ["c", "b", "a"]
    run("convert t.h5 --threads 2 -o again.h5")
    rows[:, 1] = 2 - rows[:, 1]
    close(stored("again.h5", "inputs"), rows, 0)
    with h5py.File("t.h5", "r+") as file:
        file["inputs"][[4000, 8000], 1] = 3
    refused("inspect t.h5 --threads 2", "row 4000, column 2", "not the index")
