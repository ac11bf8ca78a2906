import datetime
import gzip
import io
import json

import duckdb
import openpyxl
import pytest
from structlog.testing import capture_logs

from labelsieve.streams.errors import UserError
from labelsieve.streams.files.read import read_rows
from labelsieve.streams.options import EventOptions

ROWS = [
    {"amount": 1234.5, "count": 3, "note": "café, to go", "label": "ok"},
    {"amount": -0.25, "count": None, "note": 'a "b"\nc', "label": None},
    {"amount": 7, "count": 12000, "note": "x", "label": "fraud"},
]
CLEAN = 'amount,count,note,label\n1234.5,3,"café, to go",ok\n-0.25,,"a ""b""\nc",\n7,12000,x,fraud\n'
GERMAN = 'amount;count;note;label\n1.234,5;3;café, to go;ok\n-0,25;;"a ""b""\nc";\n7;12.000;x;fraud\n'
JSON_LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
ARFF = """% A comment
@RELATION payments
@attribute amount real
@attribute 'the note' string
@attribute ID numeric
@attribute label {ok,'a fraud'}
@data
"""


def workbook(*sheets, hidden=(), merged=()):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"s{number}")
        sheet.sheet_state = "hidden" if number in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(content)
    return content.getvalue()


SHEET = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="rows.csv", label="label", **options):
        data = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(gzip.compress(data) if name.lower().endswith(".gz") else data)
        return [row for rows in read_rows(tmp_path / name, label, **options) for row in rows]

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
        ("marked-array.json", "\ufeff" + json.dumps(ROWS)),
        ("array.jsonl", json.dumps(ROWS, indent=2).replace("null", "NaN")),
        ("indented.jsonl", "\n".join(json.dumps(row, indent=2) for row in ROWS)),
        ("joined.csv", CLEAN.replace("7,12000", "amount,count,note,label\n7,12000")),
        ("lines.json", JSON_LINES),
        ("padded.csv", CLEAN.replace("\n", ",,\n").replace('"",,\nc', '""\nc')),
        ("sheet.xlsx", workbook(SHEET)),
        ("sheet.xlsx.gz", workbook(SHEET)),
        ("indented.xlsx", workbook([[], [None, "Payments"], [], *([None, *row] for row in SHEET)])),
        ("notes-first.xlsx", workbook([["Made by", "Ana"], ["On", "Monday"]], SHEET, SHEET, hidden=[2])),
        ("typed-in.xlsx", workbook([SHEET[0], ["1.234,5", " 3", *SHEET[1][2:]], [], *SHEET[2:]])),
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
        ("a.csv", CLEAN.encode("cp1252"), "line 2: the text is not UTF-8; name its encoding, such as cp1252"),
        ("a.jsonl", '{"label": "é"}'.encode("cp1252"), "--encoding"),
        ("a.json", json.dumps(ROWS).encode("utf-16"), "--encoding"),
        ("a.arff", (ARFF + "1,café,1,ok").encode("cp1252"), "--encoding"),
        ("a.arff", ARFF + "1,x\n", "not valid ARFF"),
        ("a.arff", CLEAN, "no @data line"),
        ("a.json", json.dumps(ROWS)[:-5], "not valid JSON"),
        ("a.xlsx", workbook(SHEET, SHEET), "any of the sheets ['s0', 's1']"),
        ("a.csv", "a,label,\n1,x,\n1,5,x,\n", "data row 2 has more cells"),
        ("a.csv", "id,a,label\n1,2,5,x\n2,2,7,y\n", "data row 1 has more cells"),
        ("a.csv", "a,label\n1,5,x\n1,7,y\n", "data row 1 has more cells"),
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


@pytest.mark.parametrize("name", ["rows.csv.gz", "rows.jsonl.gz"])
def test_a_changed_byte_in_a_gzip_file_is_found_before_any_row_is_given(tmp_path, name):
    packed = gzip.compress((CLEAN if "csv" in name else JSON_LINES).encode(), compresslevel=0)
    (tmp_path / name).write_bytes(packed.replace(b"12000", b"92000"))
    with pytest.raises(UserError, match="gzip file is damaged"):
        next(read_rows(tmp_path / name))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "mac_roman"])
@pytest.mark.parametrize(("name", "content"), [("a.csv.gz", CLEAN), ("a.json", json.dumps(ROWS, ensure_ascii=False))])
def test_a_named_encoding_is_read(read, name, content, encoding):
    assert read(content.encode(encoding), name, encoding=encoding) == ROWS


@pytest.mark.parametrize(
    ("encoding", "cause"), [("ascii", "is not ascii"), ("ansi-1", "no encoding"), ("hex", "no enc")]
)
def test_a_wrong_encoding_is_named(read, encoding, cause):
    with pytest.raises(UserError, match=cause):
        read(CLEAN, encoding=encoding)


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.json"])
def test_half_an_emoji_does_not_cost_the_row(read, name):
    rows = [{"text": "cut \ud83d", "label": "a"}, {"text": "whole", "label": "b"}]
    content = json.dumps(rows) if name == "rows.json" else "\n".join(map(json.dumps, rows))
    assert [row["text"] for row in read(content, name)] == ["cut ?", "whole"]


@pytest.mark.parametrize("column", ["order_no", "Order No"])
def test_an_id_under_any_name_keeps_its_spelling(read, column):
    rows = read(f"{column},label\n12.1,a\n12.10,b\n1e3,c\n", events=EventOptions(id_field="order_no"))
    assert [row["order_no"] for row in rows] == ["12.1", "12.10", "1e3"]


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", "label,age,triage\nidea,5,ok\n"), ("a.jsonl", '{"label": "idea", "age": 5, "triage": "ok"}')],
)
def test_a_column_named_label_is_kept_when_another_is_the_label(read, name, content):
    assert read(content, name, "triage") == [{"event.label": "idea", "age": 5, "label": "ok"}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"op": "d", "after": null}\n{"op": "c", "after": {"amount": 8, "Status": "bad"}}'),
        ("a.csv", 'op,after\nd,\nc,"{""amount"": 8, ""status"": ""bad""}"\n'),
    ],
)
def test_a_nested_label_is_taken_out_of_its_object(read, name, content):
    expected = [{"op": "d", "after": None, "label": None}, {"op": "c", "after": {"amount": 8}, "label": "bad"}]
    assert read(content, name, "after.status") == expected
    with pytest.raises(UserError, match=r"no column 'after\.state'"):
        read(content, name, "after.state")


@pytest.mark.parametrize(
    "content", ["851.54,0.758,bad\n474.31,0.259,ok\n5,0.4,ok\n", "ham\thello\nspam\twin\nham\tbye\n", "3,0,0\n1,2,0\n"]
)
def test_a_file_without_a_header_is_refused(read, content):
    with pytest.raises(UserError, match="there is no header"):
        read(content, label=None)


@pytest.mark.parametrize("header", ["0,1,2", "2023,2024,2025", "400.5,410.5,label", "size,7,9"])
def test_numbers_may_name_columns(read, header):
    assert read(f"{header}\n5,3,1\n4,2,0\n", label=None)[1].keys() == set(header.split(","))


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ('"temp","busy"\n"1",20,0\n"2",21,1\n', ["1", "2"]),
        ("temp\tbusy\nMazda RX4\t20\t0\nFiat 128\t21\t1\n", ["Mazda RX4", "Fiat 128"]),
        ('"temp","id","busy"\n"1",20,"a",0\n"2",21,"b",1\n', ["a", "b"]),
    ],
)
def test_the_row_names_of_r_are_no_feature(read, content, ids):
    expected = [{"id": ids[0], "temp": 20, "label": "0"}, {"id": ids[1], "temp": 21, "label": "1"}]
    assert read(content, label="busy") == expected


def test_cells_under_an_unnamed_column_are_kept(read):
    rows = read("kind,text,,\na,red,,\nb,blue,spill,\n", label="kind")
    assert rows == [
        {"text": "red", "column 3": None, "label": "a"},
        {"text": "blue", "column 3": "spill", "label": "b"},
    ]


@pytest.mark.parametrize(
    "data", ["1.5,'a, b',7,ok\n0,?,8,'a fraud'\n", "{0 1.5, 1 'a, b', 2 7}\n{1 ?, 2 8, 3 'a fraud'}\n"]
)
def test_arff_may_be_dense_or_sparse(read, data):
    assert read(ARFF + data, "a.arff", events=EventOptions()) == [
        {"amount": 1.5, "the note": "a, b", "id": 7, "label": "ok"},
        {"amount": 0, "the note": None, "id": 8, "label": "a fraud"},
    ]


def test_a_merged_cell_counts_for_each_of_its_rows(read):
    rows = [[], [None, "Title"], [None, "a", "label"], [None, 1, "ok"], [None, 2], [None, 3], [None, 4, "bad"]]
    assert [row["label"] for row in read(workbook(rows, merged=["B2:C2", "C4:C5"]), "a.xlsx")] == [
        "ok",
        "ok",
        None,
        "bad",
    ]


def test_a_row_of_numbers_that_equals_the_header_is_kept(read):
    assert read("0,1\n0,1\n5,3\n", label=None) == [{"0": 0, "1": 1}, {"0": 5, "1": 3}]


def test_a_workbook_keeps_its_own_types(read):
    rows = [["id", "price", "at", "paid", "label"], [7, 1.234, datetime.datetime(2024, 5, 1, 9), True, 1]]
    rows += [["007", "0,25", None, False, True]]
    assert read(workbook(rows), "a.xlsx") == [
        {"id": "7", "price": 1.234, "at": "2024-05-01T09:00:00", "paid": True, "label": "1"},
        {"id": "007", "price": 0.25, "at": None, "paid": False, "label": "true"},
    ]


@pytest.mark.parametrize(
    ("name", "content", "doubt"),
    [
        ("a.csv", "shop,size,label\n,cm,\na,1,x\nb,2,y\n", "row of units"),
        ("a.csv", "shop,size,label\na,1,x\nb,2,y\nTotal,3,\n", "like a total"),
        ("a.jsonl", '{"ID": 1, "label": 1}\n' * 3, "it is not the id"),
        ("a.csv", "ID,size,age,label\nsum,n/a,1,x\nb,2,3,y\nc,2,4,total\n", None),
    ],
)
def test_what_may_not_be_meant_is_read_with_one_warning(read, name, content, doubt):
    with capture_logs() as logs:
        assert [len(read(content, name, events=EventOptions())) for _ in range(2)] == [3, 3]
    assert [doubt in each["event"] for each in logs] == [True] * bool(doubt)


def test_a_label_is_taken_out_of_json_in_a_string(read):
    line = json.dumps({"value": json.dumps({"amount": 5, "status": "ok"})})
    assert read(line, "rows.jsonl", "value.status") == [{"value": {"amount": 5}, "label": "ok"}]
