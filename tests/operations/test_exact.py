import pytest

from chainsched.operations import BadInput
from chainsched.operations.exact import read_json


def test_a_number_that_is_written_back_the_same_is_taken():
    text = '[0.1, 1.50, -0.0, 1E3, 1e23, 5e-324, 12345678901234567891, "1e400"]'
    assert read_json(text, "it") == [0.1, 1.5, 0, 1000, 1e23, 5e-324, 12345678901234567891, "1e400"]


@pytest.mark.parametrize(
    "number",
    [
        *("12345678901234567.89", "9007199254740993.0", "0.10000000000000001"),
        *("1e400", "1e-400", "1e" + "9" * 30, "NaN", "-Infinity"),
        pytest.param("7" * 5000, id="long"),
    ],
)
def test_any_other_number_is_refused_by_name(number):
    with pytest.raises(BadInput, match=f"the number {number[:60]}.* put it in quotes"):
        read_json(f'{{"amounts": [{number}]}}', "it")


@pytest.mark.parametrize("text", ["", "{", b"\xff", pytest.param("[" * 100_000, id="deep")])
def test_what_is_not_json_is_refused(text):
    with pytest.raises(BadInput, match=r"^the payload is "):
        read_json(text, "the payload")
