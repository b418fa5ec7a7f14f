import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ra_ngcf.config.settings import Interactions, Users
from ra_ngcf.errors import UserError
from ra_ngcf.ingest import delimited, files
from ra_ngcf.ingest.header import Sniffer
from ra_ngcf.ingest.text import spans

HEADER = ["user_id", "item_id", "note"]
ROWS = [["007", 'Café, "Le"', "two\nlines"], ["7", "NA", ""], ["1099511627776", "a;b|c", "x"]]


def text(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return buffer.getvalue()


def parsed(folder, content, name="visits.csv", kind=Interactions, **settings):
    (folder / name).write_bytes(content)
    (file,) = files.find(str(folder / name))
    layout = Sniffer(kind(path=file.location, **settings)).layout(file)
    tables = [table for span in spans(file, layout.encoding, layout.quote) for table in delimited.parse(span, layout)]
    return [list(row.values())[: len(layout.names)] for table in tables for row in table.to_pylist()]


CLEAN = text([HEADER, *ROWS])
SPELLINGS = {
    "clean": CLEAN.encode(),
    "semicolons": text([HEADER, *ROWS], delimiter=";").encode(),
    "tabs": text([HEADER, *ROWS], delimiter="\t").encode(),
    "pipes": text([HEADER, *ROWS], delimiter="|").encode(),
    "crlf": text([HEADER, *ROWS], lineterminator="\r\n").encode(),
    "cr": text([HEADER, *ROWS], lineterminator="\r", quoting=csv.QUOTE_ALL).encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "title": ("Visits; by user, 2021,,\n\n" + CLEAN).encode(),
    "excel's hint": ("sep=;\n" + text([HEADER, *ROWS], delimiter=";")).encode(),
    "empty rows": text([[], HEADER, ["", "", ""], *ROWS, []]).encode(),
    "other headers": text([[" USER ID", "itemId ", "note"], *ROWS]).encode(),
    "no last line break": CLEAN.encode()[:-1],
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_rows(tmp_path, spelling):
    assert parsed(tmp_path, SPELLINGS[spelling]) == ROWS


def test_gzip_and_double_colons_and_no_header(tmp_path):
    assert parsed(tmp_path, gzip.compress(CLEAN.encode()), "visits.csv.gz") == ROWS
    assert parsed(tmp_path, b"user::item\na,b::c|d\n") == [["a,b", "c|d"]]
    assert parsed(tmp_path, b"1|a, b|x\n2|c, d|y\n", names=["user_id", "item_id"]) == [
        ["1", "a, b", "x"],
        ["2", "c, d", "y"],
    ]


IDS = st.text(st.characters(exclude_categories=["Cs", "Cc"]) | st.sampled_from('",;\n'), min_size=1, max_size=8).filter(
    lambda id: id == id.strip()
)


@given(rows=st.lists(st.lists(IDS, min_size=2, max_size=2), min_size=1, max_size=8), delimiter=st.sampled_from(",;\t|"))
def test_any_id_comes_back_as_typed(tmp_path_factory, rows, delimiter):
    assert parsed(tmp_path_factory.getbasetemp(), text([HEADER[:2], *rows], delimiter=delimiter).encode()) == rows


@given(size=st.integers(20, 90), ending=st.sampled_from(["\n", "\r\n"]))
def test_spans_share_out_every_row_once(tmp_path_factory, size, ending):
    rows = [[f"é{n}", "i" * (1 + n % 7)] for n in range(60)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ra_ngcf.ingest.text.SPAN_BYTES", size + 12)
        assert parsed(tmp_path_factory.getbasetemp(), text([HEADER[:2], *rows], lineterminator=ending).encode()) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'user_id,item_id\na,b\nc,"d\ne,f\n', "row 2 has a quote that is unclosed"),
        (b'user_id,item_id\na,"b\nc,d\ne,"f\n', "row 1 has a quote"),
        (b"user_id,item_id\na," + b"x" * 2**20 + b"\n", "longer than the limit"),
        (b"", "is empty"),
        (b" \n\n", "is empty"),
    ],
    ids=["unclosed quote", "two stray quotes", "overlong row", "empty", "blank"],
)
def test_what_cannot_be_read_is_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        parsed(tmp_path, content)


def test_a_cut_off_gzip_is_named(tmp_path):
    with pytest.raises(UserError, match="cannot be read"):
        parsed(tmp_path, gzip.compress(CLEAN.encode())[:-12], "visits.csv.gz")


def test_a_late_accent_is_read_right_or_named(tmp_path):
    rows, last = b"user_id,item_id\n" + (b"a," + b"b" * 1000 + b"\n") * 6000, "z,Café".encode("cp1252")
    assert parsed(tmp_path, rows + last)[-1] == ["z", "Café"]
    with pytest.raises(UserError, match="encoding: cp1252"):
        parsed(tmp_path, rows.replace(b"a,", "é,".encode(), 1) + last)
    assert parsed(tmp_path, rows + last, encoding="cp1252")[-1] == ["z", "Café"]


def test_a_single_quoted_column(tmp_path):
    assert parsed(tmp_path, '"user_id"\n"u1"\n"Café, ""Le"""\n'.encode(), kind=Users) == [["u1"], ['Café, "Le"']]


def test_spaces_before_quotes_trailing_delimiters_and_inches(tmp_path):
    content = b'user_id, item_id\na, "b, ""c"""\nd,12" pizza,,\n'
    assert parsed(tmp_path, content) == [["a", 'b, "c"'], ["d", '12" pizza']]


def test_quoted_line_breaks_across_blocks(tmp_path):
    rows = [[f"{n}", "line\n" * 200 + "end"] for n in range(9000)]
    assert parsed(tmp_path, text([HEADER[:2], *rows]).encode()) == rows


def test_globs(tmp_path):
    for name in ("a.csv", "_old.csv", "a.txt", "2024/b.csv", "2024/03/c.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x")
    for pattern, expected in {"*.csv": "a", "**/*.csv": "cba", "*/?.csv": "b", "202[34]": "cb"}.items():
        assert "".join(file.location[-5] for file in files.find(f"{tmp_path}/{pattern}")) == expected
