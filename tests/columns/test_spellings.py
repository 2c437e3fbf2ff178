"""Dates, times, and columns that are mostly numbers."""

import json
from datetime import date, datetime

import polars as pl
import pytest

from nearkin import NearkinWarning, files
from nearkin.columns.kinds import ColumnType

THIS_YEAR = date.today().year


def typed(cells, like=None):
    found, values = files.type_column(files.read(pl.DataFrame({"c": cells})), "c", like)
    assert ColumnType.from_state(json.loads(json.dumps(list(found)))) == found
    return found, values.to_list()


@pytest.mark.parametrize(
    "cell",
    [
        *("20230915", 20230915, "15Sep2023", "2023-Sep-15", "15th September 2023", "15-09-23"),
        *("Sept. 15th, 2023", "Friday, 15 September 2023", "Fri 15 Sep 23", "2023年9月15日"),
        *("15. 9. 2023", "2023.09.15", "Sep-15-2023", "15th of Sep 2023", "2023. 9. 15."),
    ],
)
def test_days(cell):
    assert typed([cell, None])[1] == [datetime(2023, 9, 15), None]
    assert typed([cell], typed(["2023-01-01"])[0])[1] == [datetime(2023, 9, 15)]


@pytest.mark.parametrize(
    "cell",
    [
        "2023-07",
        "2023/7",
        "07/2023",
        "Jul 2023",
        "July, 2023",
        "Jul-23",
        "2023Q3",
        "Q3 2023",
        "2023M07",
        "2023年7月",
    ],
)
def test_months_and_quarters(cell):
    assert typed([cell])[1] == [datetime(2023, 7, 1)]


def test_weeks():
    assert typed(["2023-W05"])[1] == [datetime(2023, 1, 30)]


@pytest.mark.parametrize(
    "cell",
    [
        "20230815T211500",
        "Tue, 15 Aug 2023 21:15:00 GMT",
        "Tue Aug 15 21:15:00 2023",
        "Tue Aug 15 23:15:00 +0200 2023",
        "15/Aug/2023:21:15:00 +0000",
        "August 15, 2023 at 9:15 p.m.",
        "2023-08-15 17:15 EDT",
        "2023-08-15 23:15 UTC+2",
        "2023-08-15 23:15:00+02",
        "15.08.2023 21:15:00,000",
        "8/15/23 9:15:00\u202fPM",
    ],
)
def test_moments(cell):
    assert typed([cell])[1] == [datetime(2023, 8, 15, 21, 15)]


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["21:15:00", "0:01", "n/a", "21:15:00.5"], [76_500, 60, None, 76_500.5]),
        (["9:15 PM", "12:01am", "9 pm", "21h15"], [76_500, 60, 75_600, 76_500]),
        (["26:00:00", "1 day, 2:00:00", "1 days 02:00:00", "P1DT2H"], [93_600] * 4),
        (["-0:01:00", "-1 days +23:59:00", "-PT1M"], [-60] * 3),
        (["59:30", "1:02:10"], [3570, 3730]),
        (["4:31.5", "4:40"], [271.5, 280]),
    ],
)
def test_times_are_seconds(cells, seconds):
    found, values = typed(cells)
    assert (found.kind, values) == ("number", seconds)
    assert typed(["00:02:00"], found)[1] == [120]
    with pytest.raises(files.FileError, match="is not a time"):
        typed(["21.25"], found)


@pytest.mark.parametrize(
    "cells",
    [
        ["2019-20", "2020-21"],
        ["May", "June"],
        ["1:2", "16:9"],
        ["Mark 12", "Mars 3"],
        ["<=50K", ">50K"],
        ["<18", "18-25", ">65"],
    ],
)
def test_look_alikes_stay_text(cells):
    assert typed(cells) == (ColumnType("text"), cells)


def years(cells, like=None):
    return [day.year for day in typed(cells, like)[1]]


def test_short_years_are_in_the_past_unless_they_run_on_into_the_future():
    assert years(["3/14/41", "3/14/95", "3/14/03"]) == [1941, 1995, 2003]
    run = range(THIS_YEAR - 2, THIS_YEAR + 9)
    assert years([f"3/14/{year % 100}" for year in run]) == list(run)
    assert years(["1899-01-01", "3/14/01"]) == [1899, 1901]


def test_new_rows_are_in_the_century_of_the_training_rows():
    births = typed(["3/14/41", "5/20/68"])[0]
    assert years(["1945-05-20", "5/20/45", "5/20/20"], births) == [1945, 1945, 1920]
    assert years(["5/20/45"], typed(["2040-01-01"])[0]) == [2045]
    assert years(["5/20/45"], ColumnType.from_state(["date", "month first", None, None])) == [2045]


def test_a_century_that_cannot_be_told_is_an_error():
    with pytest.raises(files.FileError, match="either century"):
        typed([f"3/14/{year:02}" for year in range(100)])
    with pytest.raises(files.FileError, match="either century"):
        typed(["3/14/15"], typed(["1910-01-01", "2020-01-01"])[0])
    with pytest.raises(files.FileError, match="were read as 1941 to 1968"):
        typed(["2045-05-20"], typed(["3/14/41", "5/20/68"])[0])


def test_a_short_year_that_may_come_first_is_an_error():
    with pytest.raises(files.FileError, match="may have the year first"):
        typed(["24-01-31", "24-02-05", "24-03-17"])


NUMBERS = [f"{n}.5" for n in range(18)]


@pytest.mark.parametrize("count", [1, 3, 30])
@pytest.mark.parametrize(
    ("cell", "value"), [("<LOD", 0), ("< 0.1", 0.1), (">99", 99), ("99+", 99), ("ND", None)]
)
def test_bounds_among_numbers(cell, value, count):
    with pytest.warns(NearkinWarning, match=f"in {count} such cell"):
        found, values = typed([*NUMBERS, *[cell] * count])
    assert (found.kind, values[17:]) == ("number", [17.5, *[value] * count])
    assert typed([cell], typed(NUMBERS)[0])[1] == [value]


def test_a_word_that_keeps_coming_among_numbers_is_a_gap():
    with pytest.warns(NearkinWarning, match="'Refused' as empty"):
        found, values = typed([*NUMBERS, *["Refused"] * 3])
    assert (found.kind, values[17:]) == ("number", [17.5, None, None, None])
    assert typed(["refused", "2"], found)[1] == [None, 2]
    with pytest.raises(files.FileError, match="'many' is not a number"):
        typed(["many"], found)


@pytest.mark.parametrize(
    "cell",
    ["15. März 2023", "15 mars 2023", "15 de marzo de 2023", "15 mrt. 2023", "15-MAR-23 00.00.00"],
)
def test_months_in_other_languages_and_oracles_times(cell):
    assert typed([cell])[1] == [datetime(2023, 3, 15)]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["CHF 1'200.50", "CHF -3.00"], [1200.5, -3]),
        (["R$ 1.200,50", "-R$ 3,00"], [1200.5, -3]),
        ([" $ 1.50 ", " $-   ", " $ (3.00)"], [1.5, 0, -3]),
        (["1,200.50 CR", "3.00 DR"], [1200.5, -3]),
        (['="1.5"', ".a", "Err:502", "#WERT!"], [1.5, None, None, None]),
    ],
)
def test_numbers_from_banks_and_statistics_programs(cells, values):
    assert typed(cells)[1] == values


@pytest.mark.parametrize("cell", ["2024-01-31", "31/01/2024", date(2024, 1, 31), "45322"])
def test_new_dates_match_training_rows_that_count_days(cell):
    assert typed([cell], typed(["45300", "45400"])[0])[1] == [45322]


def test_new_dates_do_not_match_other_numbers():
    with pytest.raises(files.FileError, match="is not a number"):
        typed(["2024-01-31"], typed(["2019", "2024"])[0])


def test_a_count_of_days_among_dates():
    assert typed(["2024-01-01", "45322", "2024-02-01"])[1][1] == datetime(2024, 1, 31)
