import gzip
import json

import duckdb
import pytest

from labelsieve.streams.errors import UserError
from labelsieve.streams.files.read import read_rows

ROWS = [
    {"amount": 1234.5, "count": 3, "note": "café, to go", "label": "ok"},
    {"amount": -0.25, "count": None, "note": 'a "b"\nc', "label": None},
    {"amount": 7, "count": 12000, "note": "x", "label": "fraud"},
]
CLEAN = 'amount,count,note,label\n1234.5,3,"café, to go",ok\n-0.25,,"a ""b""\nc",\n7,12000,x,fraud\n'
GERMAN = 'amount;count;note;label\n1.234,5;3;café, to go;ok\n-0,25;;"a ""b""\nc";\n7;12.000;x;fraud\n'
JSON_LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="rows.csv", label="label"):
        data = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(gzip.compress(data) if name.lower().endswith(".gz") else data)
        return [row for rows in read_rows(tmp_path / name, label) for row in rows]

    return write_and_read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CLEAN),
        ("packed.csv.gz", CLEAN),
        ("CAPITALS.CSV.GZ", CLEAN),
        ("it's [a] *.csv", CLEAN),
        ("windows.csv", "\ufeff" + CLEAN.replace("\n", "\r\n").replace("\r\nc", "\nc")),
        ("mixed-line-ends.csv", CLEAN.replace("ok\n", "ok\r\n")),
        ("empty-rows.csv", CLEAN.replace("ok\n", "ok\n\n,,,\n  \n") + ",,,\n\n"),
        ("title.csv", "Payments, May\n\n" + CLEAN),
        ("padded-title.csv", "Payments;;;\n;;;\n" + GERMAN),
        ("excel-hint.csv", "sep=;\n" + GERMAN),
        ("label-case.csv", CLEAN.replace("label", "Label ")),
        ("thousands.csv", CLEAN.replace("1234.5", '"$1,234.50"').replace("12000", '"12,000"')),
        ("accountants.csv", CLEAN.replace("-0.25", "(0.25)").replace("12000", "12\u00a0000")),
        ("typeset.csv", CLEAN.replace("-0.25", "\u22120.25").replace("1234.5", " 1234.5 €")),
        ("decimal-commas.csv", GERMAN),
        ("tabs.tsv", GERMAN.replace(";", "\t")),
        ("lines.jsonl", JSON_LINES),
        ("lines.ndjson.gz", "\ufeff" + JSON_LINES.replace("label", "LABEL").replace("null", "NaN") + "\r\n"),
        ("array.json", json.dumps(ROWS, indent=2)),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_every_form_of_a_file_gives_the_same_rows(read, name, content):
    assert read(content, name) == ROWS


@pytest.mark.parametrize("name", ["rows.parquet", "rows.parquet.gz"])
def test_parquet_keeps_nesting_and_exact_numbers(read, tmp_path, name):
    duckdb.sql(
        'SELECT 9007199254740993 AS id, 1.10::DECIMAL(5, 2) AS "a ""b", \'nan\'::DOUBLE AS gap, [0.5, 1] AS v, '
        "{'country': 'DE'} AS user, DATE '2024-05-01' AS day, true AS Fraud"
    ).write_parquet(str(tmp_path / "made"))
    expected = {"id": 2**53 + 1, 'a "b': 1.1, "gap": None, "v": [0.5, 1], "user": {"country": "DE"}}
    assert read((tmp_path / "made").read_bytes(), name, "fraud") == [{**expected, "day": "2024-05-01", "label": True}]


def test_labels_ids_and_codes_keep_their_spelling(read):
    labels = ["007", "T", "F", "yes", "NA", "null", "1.10", "2024-05-01"]
    rows = read("id,big,zip,class\n" + "".join(f"1e5,{2**64 + 1},01067,{label}\n" for label in labels), label="Class")
    assert rows == [{"id": "1e5", "big": 2**64 + 1, "zip": "01067", "label": label} for label in labels]


def test_late_surprises_do_not_stop_the_read(read):
    rows = read("a,b,label\n" + "1,x,y\n" * 30_000 + 'n/a,"p,q",y\n2.5,3,y\n')
    assert len(rows) == 30_002
    assert [(row["a"], row["b"]) for row in rows[-3:]] == [(1, "x"), ("n/a", "p,q"), (2.5, "3")]


def test_a_file_of_one_column_keeps_its_semicolons(read):
    rows = read('text\nhello\n"so, so"\nsee you ;)\nbye\n', label=None)
    assert [row["text"] for row in rows] == ["hello", "so, so", "see you ;)", "bye"]


def test_cells_may_hold_json(read):
    assert read('v,event\n"[1, 2.5]","{""a"": 1}"\n', label=None) == [{"v": [1, 2.5], "event": {"a": 1}}]


def test_plain_tsv_may_begin_a_cell_with_a_quote(read):
    assert read('text\tlabel\n"Hi" he said\tham\n', "rows.tsv") == [{"text": '"Hi" he said', "label": "ham"}]


def test_the_first_label_may_come_late_in_json_lines(read):
    rows = read('{"a": 1}\n' * 3000 + '{"a": 2, "Class": 0}\n', "rows.jsonl", "class")
    assert rows[-2:] == [{"a": 1, "label": None}, {"a": 2, "label": 0}]


def test_a_name_with_wildcards_reads_only_its_own_file(read):
    read("a,label\n1,x\n", "other.csv")
    assert read("a,label\n2,y\n", "*.csv") == [{"a": 2, "label": "y"}]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "a,b\n1,2\n", "no column 'label'; the columns are 'a', 'b'"),
        ("a.jsonl", '{"a": 1}\n{"b": 2}\n', "no column 'label'; the columns are 'a', 'b'"),
        ("a.csv", "Label,LABEL\n1,2\n", "could be any of the columns"),
        ("a.csv", "a,a,label\n1,2,3\n", "two columns are named 'a'"),
        ("a.csv", "a,label\n1,x\n1,5,x\n1,x\n", "data row 2 has more cells"),
        ("a.csv", "a,b,label\n1,2,x\n1,x\n1,2,x\n", "data row 2 has fewer cells"),
        ("a.csv", 'a,label\n1,x\n2,"y\n3,z\n', "unclosed quote"),
        ("a.csv", 'a,label\n"1" x,y\n', "line 2: a quoted cell"),
        ("a.tsv", "a\tlabel\n1,234\tx\n", "'1,234' in column 'a' could have decimals or thousands"),
        ("a.csv", "a;label\n1.234;x\n999;y\n", "'1.234' in column 'a' could have decimals or thousands"),
        ("a.csv", CLEAN.encode("cp1252"), "line 2: the text is not UTF-8"),
        ("a.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("a.csv", "", "empty"),
        ("a.jsonl", '{"label": 1}\n[1]\n', "row 2 is not a JSON object"),
        ("a.jsonl", '{"label": 1}\n{"label":\n{"label": 1}\n', "row 2 is not valid JSON"),
        ("a.parquet", CLEAN, "No magic bytes"),
        ("a.xlsx", "PK", "no workbook"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_safely_names_the_cause(read, name, content, cause):
    with pytest.raises(UserError, match=name) as caught:
        read(content, name)
    assert cause in str(caught.value)


def test_a_missing_or_cut_file_is_an_error(tmp_path):
    path = tmp_path / "rows.csv.gz"
    with pytest.raises(UserError, match="No such file"):
        list(read_rows(path))
    path.write_bytes(gzip.compress("".join(f"{row},x\n" for row in range(50_000)).encode())[:-500])
    with pytest.raises(UserError, match="gzip file is damaged"):
        list(read_rows(path))
