import numpy as np
import pytest

from youla.errors import FileError
from youla.recording_file import read_recording


def read(folder, text, channels=1, **options):
    path = folder / "d.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_recording(path, channels, **options).tolist()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1.5\n-2\n3e-1", {}),
        ('\ufeffforce\r\n1.5\r\n"-2"\r\n 0.3 \r\n\r\n', {}),
        ("# saved by numpy\n\n1.5,\n-2,\n0.3,\n", {}),
        ("time,force\n12:00,1.5\n12:01,-2\n12:02,0.3", {"columns": ["force"]}),
        ("0 1.5\n1   -2\n2 0.3 ", {"columns": [2], "delimiter": " "}),
        ("t;F\n0;1,5\n1;-2\n2;0,3", {"columns": ["F"], "delimiter": ";", "decimal": ","}),
    ],
)
def test_layouts(tmp_path, text, options):
    assert read(tmp_path, text, **options) == [[1.5], [-2], [0.3]]


def test_columns_set_the_order(tmp_path):
    assert read(tmp_path, "a,b\n1,2\n3,4", 2, columns=["b", 1]) == [[2, 1], [4, 3]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("force\n1,5\n2,25", {}, 'line 2 has 2 columns.*decimal = ","'),
        ("1,5\n-2,25\n0,3", {}, '2 columns.*1 disturbance channels.*decimal = ","'),
        ("1,5\n1.234", {"delimiter": ";", "decimal": ","}, "line 2: '1.234'"),
        ("1.5;2\n3;4", {"channels": 2}, "line 1: '1.5;2'.*delimiter"),
        ("0,5\n0.1,2\n0.2,3", {"channels": 2}, "column 1 looks like time, since it rises"),
        ("F,Time [s]\n5,0\n2,0", {"channels": 2}, "column 2 looks like time"),
        ("1\n\n2", {}, "line 2 is empty"),
        ("1,2\n3\n", {"channels": 2}, "line 2: ''"),
        ("1.5 N\n2", {}, "line 1: '1.5 N'"),
        ("NaN\n2", {}, "line 1: 'NaN'"),
        ("1\n#N/A\n2", {}, "line 2: '#N/A'"),
        ("force\n", {}, "no samples"),
        ("a,b\n1,2", {"columns": ["c"]}, r"no single column 'c'.*line 1, \['a', 'b'\]"),
        ("a,b\n1,2", {"columns": [0]}, "from 1 to 2"),
        ("1\n2".encode("utf-16"), {}, "not UTF-8"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, text, options, message):
    with pytest.raises(FileError, match=f"d.csv.*{message}"):
        read(tmp_path, text, **options)


def test_npy(tmp_path):
    path = tmp_path / "d.npy"
    np.save(path, [3, 1, 2])
    assert read_recording(path, 1).tolist() == [[3], [1], [2]]
    with pytest.raises(FileError, match="1 columns of 3 samples"):
        read_recording(path, 3)
    np.save(path, np.array([{}]))
    with pytest.raises(FileError, match="Object arrays"):
        read_recording(path, 1)
