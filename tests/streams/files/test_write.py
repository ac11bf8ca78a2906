import csv

import pytest

from labelsieve.streams.errors import UserError
from labelsieve.streams.files.read import read_rows
from labelsieve.streams.files.write import write_rows

ROWS = [
    {"id": "007", "label": "2024-01-01", "n": 1, 'a "b"': {"x": [1, "y"]}, "mixed": 1},
    {"id": "b", "label": "é;\n,", "n": 2.5, "vector": [0.5, 2.0], "mixed": "one"},
]


def without_nulls(path):
    return [{key: value for key, value in row.items() if value not in (None, "")} for row in next(read_rows(path))]


@pytest.mark.parametrize("name", ["rows.jsonl", "rows[1].parquet", "rows.csv"])
def test_rows_come_back_as_they_were(tmp_path, name):
    assert write_rows(tmp_path / name, iter(ROWS)) == 2
    assert without_nulls(tmp_path / name) == ROWS
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_no_cell_of_a_csv_is_a_formula(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "\uff1d1+1"]
    write_rows(tmp_path / "out.csv", [{"=header": cell} for cell in [*formulas, "-1", -1.5, "a=b"]])
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == [*(f"'{cell}" for cell in ["=header", *formulas]), "-1", "-1.5", "a=b"]


def test_a_failure_leaves_the_old_file(tmp_path):
    def rows():
        yield {"a": 1}
        raise UserError("the source broke")

    (tmp_path / "out.jsonl").write_text("old")
    with pytest.raises(UserError, match="the source broke"):
        write_rows(tmp_path / "out.jsonl", rows())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("name", "cause"), [("out.xlsx", "end its name with"), ("absent/out.csv", "No such file")])
def test_a_wrong_path_names_its_cause(tmp_path, name, cause):
    with pytest.raises(UserError, match=cause):
        write_rows(tmp_path / name, ROWS)
