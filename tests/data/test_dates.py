from datetime import date, timedelta

from hypothesis import given
from hypothesis import strategies as st

from ra_ngcf.data import dates

START = date(2024, 1, 1)


@given(days=st.integers(2, 60), rows=st.integers(2, 500), stray=st.integers(8, 9000))
def test_a_stray_row_does_not_move_the_end_of_a_log(days, rows, stray):
    log = {START + timedelta(day): rows for day in range(days)}
    assert dates.last_day(log) == dates.last_day(log | {max(log) + timedelta(stray): 1}) == max(log)


def test_a_log_that_starts_again_after_a_pause_ends_at_its_end():
    assert dates.last_day({START: 500, date(2024, 6, 1): 50}) == date(2024, 6, 1)


def test_nor_does_one_move_its_start():
    assert dates.first_day({date(1970, 1, 1): 1, START: 500}) == START
