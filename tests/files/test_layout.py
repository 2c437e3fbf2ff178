"""Where the table is. In these files, ` / ` ends a line."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin import NearkinWarning, files
from nearkin.files import delimited

BODY = "1.5,2.0,ash / 1.4,2.1,ash / 6.0,7.2,oak / 6.5,7.0,oak / 1.6,2.4,ash"
TABLE = f"size,mass,kind / {BODY}"
WORDS = "sunny,hot,no / sunny,mild,no / rain,hot,yes / rain,mild,yes / sunny,hot,yes / rain,hot,no"


def rows_of(text, separator=","):
    return [tuple(cell or None for cell in line.split(separator)) for line in text.split(" / ")]


@pytest.fixture
def read(saved):
    def read(text, name="data.csv", **options):
        return files.read(saved(text.replace(" / ", "\n") + "\n", name), **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        WORDS,
        "1.5,2.0,ash / 1.4,2.1,ash / 6.0,7.2,oak",
        "1,0,left / 0,1,right",
        "0,1 / 1,0",
        "0,1 / 5,6 / 7,2",
        "5.1,3.5",
        "1,2,3 / 4,5,6 / 7,8,9",
        f"1.1,2.2,elm / {BODY}",
        f"?,NA,ash / {BODY}",
        f"<0.5,ND,ash / {BODY}",
        f"1.5,, / {BODY}",
        f"1.5,2.0, / {BODY}",
        f"sunny,hot,no / sunny,hot,no / {WORDS}",
        "ann,1990,2001,a / bo,1985,1999,b / cy,1970,2010,a",
        "2024-01-31,up / 2024-02-01,down / 2024-02-02,flat",
        "ham,see you / spam,win now / ham,call me / spam,free cash / ham,on my way",
        "Ann,Oslo,cat / Bo,Rome,dog / Cy,Oslo,cat",
        "I loved this film,pos / What a waste of time,neg / The best of the year,pos",
        "#ff0000,1,red / #00ff00,2,green / #0000ff,3,blue",
    ],
)
def test_a_file_without_a_header_keeps_every_row(read, text):
    with pytest.warns(NearkinWarning, match="row 1 is data"):
        table = read(text)
    assert table.frame.rows() == rows_of(text)
    assert table.frame.columns == [f"column {n + 1}" for n in range(table.frame.width)]
    assert table.rows[0] == 1


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        f"outlook,heat,play / {WORDS}",
        f"0,1,label / {BODY}",
        f"Na,Mg,kind / {BODY}",
        f"#,mass,kind / {BODY}",
        f"#size,mass,kind / {BODY}",
        "0,1,2,3 / 5.1,3.5,1.4,0 / 4.9,3.0,1.4,0 / 6.2,3.4,5.4,1",
        "land,2019,2020 / Peru,31,33 / Chad,15,16 / Mali,19,20",
        "land,0-14,15-64 / Peru,31,33 / Chad,15,16 / Mali,19,20",
        "land,2024-01-01,2024-01-02 / Peru,31,33 / Chad,15,16",
        "400,410,425,oil / 0.11,0.2,0.1,a / 0.12,0.1,0.3,b / 0.3,0.2,0.25,a / 0.2,0.3,0.1,b",
        "word,kind / cat,noun / run,verb / word,noun / dog,noun / sit,verb",
        "name,town / ann,Oslo / bo,Rome",
        "0,1,2,3 / 1,2,2,3 / 2,1,3,1",
        "id,1,2,3,kind / a,5,4,4,x / b,3,5,1,y",
        "a,b",
    ],
)
def test_names_are_known_even_where_they_are_numbers(read, text):
    table = read(text)
    assert [tuple(table.frame.columns), *table.frame.rows()] == rows_of(text)


@pytest.mark.parametrize(
    "text",
    [
        f"trace,2.0,ash / {BODY}",
        "hello there, / see you,ham / win now,spam / call me,ham / free cash,spam / on my way,ham",
        "0,1 / 0.5,0.25 / 0.75,1.5",
        f"rain,hot,play / {WORDS}",
        f"fog,hot,maybe / {WORDS}",
        "A12,gold / B17,ash / B27,oak / C37,ash / C47,oak",
    ],
)
def test_a_first_row_that_could_be_either_is_asked_about(read, text):
    with pytest.raises(files.FileError, match=r"row 1: .* give header=True or header=False"):
        read(text)
    assert read(text, header=False).frame.rows() == rows_of(text)
    assert read(text, header=True).frame.rows() == rows_of(text)[1:]


def test_the_columns_that_are_wanted_settle_a_first_row_of_text(read):
    text = "Ann,Oslo / Bo,Rome"
    with pytest.warns(NearkinWarning, match="row 1 is taken for the names"):
        assert len(read(text)) == 1
    assert read(text, expected=["column 2"]).frame.rows() == rows_of(text)
    assert read("x,s,n", expected=["column 4"]).frame.rows() == [("x", "s", "n")]
    assert len(read(f"rain,hot,play / {WORDS}", expected=["Play"])) == 6


@pytest.mark.parametrize(
    ("top", "names"),
    [
        ("leaf,,kind / size,mass,", ["leaf size", "leaf mass", "kind"]),
        ("leaf,leaf,kind / mean,max,", ["leaf mean", "leaf max", "kind"]),
    ],
)
def test_two_rows_of_names_are_joined(read, top, names):
    table = read(f"{top} / {BODY}")
    assert (table.frame.columns, table.frame.rows()) == (names, rows_of(BODY))


@pytest.mark.parametrize(
    "text",
    [
        "+----+------+ / | id | kind | / +----+------+ / |  1 | ash  | / |  2 | oak  | / "
        "+----+------+ / 2 rows in set (0.00 sec)",
        "id,kind / --,---- / 1,ash / 2,oak /  / (2 rows affected)",
        "id   kind / ---- ---- / 1    ash / 2    oak /  / (2 rows affected) /  / "
        "Completion time: 2024-01-31T10:00:00",
    ],
)
def test_tables_as_sql_tools_print_them(read, text):
    table = read(text)
    assert files.type_column(table, "id")[1].to_list() == [1, 2]
    assert files.type_column(table, "kind")[1].to_list() == ["ash", "oak"]


def test_a_gap_among_cells_lined_up_with_spaces_does_not_shift_them(read):
    with pytest.raises(files.FileError, match="row 3: 2 cells are lined up"):
        read("a    b    y / 1.5  2.5  0 / 3.5       1 / 4.5  5.5  1")
    assert read("a    b    y / 1.5  2.5  0 / 3.5  4.5").frame.row(1) == ("3.5", "4.5", None)


AROUND = {
    "questions": TABLE.replace("kind", "kind / How tall?,How heavy?,Which tree?"),
    "summary": f"{TABLE} /  / tree,count, / ash,3, / oak,2,",
    "totals without a word": f"{TABLE} / 17,20.7,",
    "subtotals": TABLE.replace("2.1,ash", "2.1,ash / 2.9,4.1,Subtotal") + " / 17,20.7,Grand total",
    "source": f"{TABLE} / Source: field survey",
    "source with commas": f"{TABLE} /  / Source: Lee, Bo, Kim, 2020",
    "notes": f"{TABLE} / ,, / Measured in spring,, / * estimated,,",
    "comment within": TABLE.replace("oak / 6.5", "oak / # second site / 6.5"),
    "long comment": TABLE.replace("oak / 6.5", "oak / # a, b, c, d, e / 6.5"),
    "row commented out": TABLE.replace("oak / 6.5", "oak / #9.9,9.9,oak / 6.5"),
    "comment as wide as the table": f"# by ann, bo, cy / {TABLE}",
    "details": f"Site,North / Year,2024 / Rows,5 / {TABLE}",
    "title with commas": f"Trees, by Ann, Bo, Cy / {TABLE}",
    "names of groups": f"tree,tree,label / {TABLE}",
    "group names": f",measured, / {TABLE}",
    "files joined": TABLE.replace("oak / 6.5", "oak / size,mass,kind / 6.5"),
    "units": TABLE.replace("kind", "kind / cm,kg/m2,"),
    "types": TABLE.replace("kind", "kind / float,float,string"),
    "orange": TABLE.replace("kind", "kind / c,c,d / ,,class"),
    "orange with values": TABLE.replace("kind", "kind / continuous,c,ash oak / ,,class"),
    "totals and source": f"{TABLE} / 17,20.7,Total / 3.4,4.14,Mean / Source: survey",
    "beside": TABLE.replace("2.1,ash", "2.1,ash,,check this"),
    "legend": "size,mass,kind,,code,meaning / " + BODY.replace("2.0,ash", "2.0,ash,,ash,Fraxinus"),
}


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("text", AROUND.values(), ids=AROUND)
def test_text_round_the_table_is_left_out_and_never_written_over(read, text, separator):
    with pytest.warns(NearkinWarning, match="left out"):
        table = read(text.replace(",", separator))
    assert [tuple(table.frame.columns), *table.frame.rows()] == rows_of(TABLE)
    with pytest.raises(files.FileError, match="would lose"):
        files.check_output(table.name, like=table)


@pytest.mark.parametrize(
    "text",
    [
        f"size,mass,kind / <0.5,ND, / {BODY}",
        f"size,mass,kind / ND,ND, / {BODY}",
        f"size,mass,kind / trace,absent, / {BODY}",
        f"size,mass,kind / -,-, / {BODY}",
        f"size,mass,kind / not weighed,lost,elm / {BODY}",
        f"size,mass,kind / #WERT!,2.0, / ####,2.0, / {BODY}",
        f"{TABLE} / 17,3,",
        f"{TABLE} / 1.7,,",
        f"{TABLE} / ,,ash",
        f"{TABLE} / #N/A,,",
        f"{TABLE} / not measured,not measured,ash",
        f"{TABLE} / 3,4,Total",
        "cap,stem,kind / d,c,s / c,,m / d,s,s / c,c,m / d,c,m",
        "text,kind / win a prize,spam / see you soon,ham / Note: call me, / # 1 fan of yours,",
        "part,mass,kind / nut,1,a / # 5 wrench,2,b / bolt,3,a",
        "name,age,kind / Ann Lee,3,a / Bo Kim,4,b / Cy van der Berg,,",
        "id,x,kind / p,1,a / Note:7,2, / q,3,b / Source: x,4,",
        ",kind / 0,a / 1,b / 2,a",
        "town,kind / Oslo,a / Rome,b / Rio de Janeiro,",
    ],
)
def test_data_is_never_taken_for_decoration(read, text):
    table = read(text)
    assert table.frame.rows() == rows_of(text)[1:]
    files.check_output(table.name, like=table)


def test_titles_above_a_table_without_names(read):
    assert read(f"Trees /  / {BODY}").frame.rows() == rows_of(BODY)
    assert read(f"# Trees of the north / {BODY}").frame.rows() == rows_of(BODY)


def test_a_comment_of_one_word(read):
    assert len(read("name,x,kind / a,1,ash / #checked / b,2,oak")) == 2


def test_empty_lines_in_one_column_are_no_title(read):
    assert read("word /  / ash /  / oak").frame["word"].to_list() == ["ash", "oak"]


def test_details_as_wide_as_the_table(read):
    table = read("Site,North / By,Ann /  / size,kind / 1,ash / 2,ash / 8,oak")
    assert (table.frame.columns, len(table)) == (["size", "kind"], 3)


def test_an_unnamed_index_and_a_label_after_a_gap_are_columns(read):
    assert read(",a,b / x,p,q / y,r,s").frame.columns == ["column 1", "a", "b"]
    assert read("a,b,,kind / 1,2,,x / 3,4,, / 5,6,, / 7,8,,").frame.columns == ["a", "b", "kind"]


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("size,kind / 1,ash / 2,ash / 8,oak / 9,oak / 3,ash,checked,twice / 7,oak", 6),
        ("size,kind / 1,ash / 2,ash / 3,ash,checked,twice,over", 4),
        ("size,kind / 3,ash,checked,twice / 1,ash / 2,ash", 2),
        ("a,b / x,y / x,z / p,q,r,s / w,y / w,z", 4),
        ("a,b / 1,2,3,4,5 / 6,7,8,9,1", 2),
        (f"{BODY} / 1,2,ash,again", 6),
    ],
)
def test_a_long_row_is_an_error_that_names_it(read, text, row):
    with pytest.raises(files.FileError, match=rf"row {row}: \d cells under"):
        read(text)


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a"])
@pytest.mark.parametrize(
    "text",
    [
        TABLE.replace(",", " "),
        "  " + TABLE.replace(",", "   ").replace(" / ", "  /   "),
        "Trees / " + TABLE.replace(",", " "),
        "Trees of the north / " + TABLE.replace(",", " "),
        "# " + TABLE.replace(",", " "),
        TABLE.replace(",", " ").replace("ash", '"ash"'),
        TABLE.replace(",", "\t").replace("1.4\t", "1.4\t\t"),
    ],
)
def test_spaces_between_cells(read, text, name):
    table = read(text, name)
    assert [tuple(table.frame.columns), *table.frame.rows()] == rows_of(TABLE)


def test_one_row_with_spaces(read):
    assert read("4.6 1.3").frame.rows() == [("4.6", "1.3")]


def test_an_empty_cell_between_single_spaces_keeps_its_place(read):
    table = read("a b c / 1 2 x / 3  y / 5 6 z", "a.txt")
    assert table.frame.row(1) == ("3", None, "y")


@pytest.mark.parametrize("separator", " \t,")
def test_tables_from_r(read, separator):
    text = '"size"|"kind" / "1"|1.5|"red oak" / "2"|NA|"ash" / "3"|6|"ash"'
    table = read(text.replace("|", separator), "a.txt")
    assert table.frame.columns == ["column 1", "size", "kind"]
    assert table.frame.rows()[:2] == [("1", "1.5", "red oak"), ("2", "NA", "ash")]


def test_the_separator_can_be_given(read):
    assert read("a:b / 1:x", separator=":").frame.rows() == [("1", "x")]
    assert read("a b / 1,5 2,5", separator="space").frame.rows() == [("1,5", "2,5")]
    assert read("full name / Ann Lee", separator=",").frame.rows() == [("Ann Lee",)]
    with pytest.raises(files.FileError, match="give one character"):
        read("a", separator="::")


def test_a_column_of_sentences_is_not_split(read):
    assert read("text / see you / call me / win; now").frame.shape == (3, 1)


def test_a_backslash_escapes_only_a_quote(read):
    table = read(r'a,b / "say \"hi\", ok",\N / C:\new,x / "D:\",y')
    assert table.frame.rows() == [('say "hi", ok', r"\N"), (r"C:\new", "x"), ("D:\\", "y")]


def test_single_quotes_are_kept_but_mean_nothing(read):
    table = read("'age','kind' / '3','ash' / '4','oak'")
    assert table.frame.rows() == [("'3'", "'ash'"), ("'4'", "'oak'")]
    assert files.type_column(table, "age")[1].to_list() == [3, 4]


def test_notes_are_found_in_later_batches(saved, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 2000)
    path = saved("a,b\n" + "1.5,x\n" * 12_000 + "# more\n2.5,y\nSource: survey\n")
    batches = files.read_batches(path)
    first = next(batches)

    def copy():
        with files.writer(path, like=first) as write:
            for batch in (first, *batches):
                write(batch.frame)

    with pytest.raises(files.FileError, match="the notes among its rows"):
        copy()
    assert sum(map(len, files.read_batches(path))) == 12_001


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.integers(0, 10**6), st.integers(5, 40), st.integers(2, 6), st.booleans())
def test_no_row_of_a_random_table_is_lost(tmp_path_factory, seed, count, width, has_names):
    random = np.random.default_rng(seed)
    makers = [
        lambda: random.normal(size=count).round(2),
        lambda: random.integers(0, 4, count),
        lambda: random.choice(["ash", "oak", "elm"], count),
    ]
    columns = [makers[0](), *(makers[kind]() for kind in random.integers(0, 3, width - 1))]
    rows = [tuple(map(str, row)) for row in zip(*columns, strict=True)]
    names = [[f"x{number}" for number in range(width)]] * has_names
    path = tmp_path_factory.mktemp("random") / "a.txt"
    path.write_text("\n".join(map(random.choice(list(",;\t |")).join, names + rows)))
    assert files.read(path).frame.rows() == rows


@pytest.mark.parametrize("first", ["low,high,c", "broken,sensor,c"])
def test_a_first_row_with_a_few_words_and_a_class_of_its_own_is_data(tmp_path, first):
    body = "".join(f"{n * 1.5},{n % 7}.2,{'ab'[n % 2]}\n" for n in range(1, 15))
    (tmp_path / "a.csv").write_text(f"x,z,y\n{first}\n{body}")
    assert files.read(tmp_path / "a.csv").frame.row(0) == tuple(first.split(","))
