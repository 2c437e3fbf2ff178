import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin import files
from nearkin.columns import labels

CELLS = st.sampled_from(
    ["oak", "Oak", "ash", "red oak", "red  oak", "a-b", "NA", "n/a", "none", "inf", "e5", "7", None]
)


@pytest.mark.parametrize("is_file", [False, True])
@given(st.lists(CELLS, min_size=1, max_size=5), st.sampled_from([None, ["ash", "oak"], ["7"]]))
def test_the_shortcut_for_plain_words_changes_nothing(is_file, cells, known):
    def read():
        table, said = files.read(pl.DataFrame({"y": cells}, {"y": pl.String})), []
        patch.setattr(labels, "is_written", lambda _: is_file)
        patch.setattr(type(table), "warn", lambda _, message: said.append(message))
        try:
            names, places = labels.read_labels(table, "y", None, known and pl.Series(known))
        except labels.AmbiguousBlankError:
            return None
        return names.to_list(), places.tolist(), said

    with pytest.MonkeyPatch.context() as patch:
        quick = read()
        patch.setattr(labels, "_are_plain", lambda _: False)
        assert quick == read()
