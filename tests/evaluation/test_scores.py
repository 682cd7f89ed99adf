import numpy as np
import pytest

from fastclust.evaluation.scores import mapped_accuracy


@pytest.mark.parametrize(
    ("y_true", "labels", "expected"),
    [
        ([0, 0, 1, 1], [7, 7, 3, 3], 1.0),
        ([0, 0, 0, 1], [0, 0, 0, 0], 0.75),
        ([0, 0, 0, 0], [0, 1, 2, 3], 1.0),
        (["a", "a", "b", "b"], [1, 1, 0, 1], 0.75),
        ([0, 0, 1, 1], [0, 0, -1, -1], 0.5),
        ([0, 0, -1, -1], [0, 0, -1, -1], 1.0),
        ([0, 0, -1, -1], [0, 0, 1, 1], 0.5),
        ([0, 1], [-1, -1], 0.0),
    ],
)
def test_cases_solved_by_hand(y_true, labels, expected):
    assert mapped_accuracy(y_true, labels) == expected


@pytest.mark.parametrize(
    ("y_true", "labels", "message"),
    [
        ([0, 1], [0], "equally long"),
        ([], [], "not empty"),
        ([[0, 1]], [[0, 1]], "one-dimensional"),
        ([0, np.nan], [0, 1], "y_true has a missing value in row 1"),
        ([0, 1], [None, 1], "labels has a missing value in row 0"),
    ],
)
def test_bad_input_is_named(y_true, labels, message):
    with pytest.raises(ValueError, match=message):
        mapped_accuracy(y_true, labels)
