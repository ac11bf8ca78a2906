import pytest

from labelsieve.service.target_file import read_targets
from labelsieve.service.targets import TargetOptions
from labelsieve.streams.errors import UserError


@pytest.mark.parametrize("encoding", [None, "ascii"])
@pytest.mark.parametrize(("name", "text"), [("a.csv", "shop,size\ncafé,1\n"), ("a.jsonl", '{"shop": "café"}')])
def test_a_file_in_another_encoding_names_the_setting(tmp_path, name, text, encoding):
    (path := tmp_path / name).write_text(text, "cp1252")
    with pytest.raises(UserError, match=r"targets\.encoding") as raised:
        read_targets(TargetOptions(file=path, encoding=encoding))
    assert "--encoding" not in str(raised.value)
    assert read_targets(TargetOptions(file=path, encoding="cp1252"))[0]["shop"] == "café"
