"""Files that were saved in different ways, read together."""

import pandas as pd
import pytest

from streamefs.data.files import ReadOptions, read, read_alike, read_chunks


def test_truth_values_have_one_spelling(write):
    table = pd.DataFrame({"ok": [True, False], "n": [1, 2]})
    paths = [write(table.to_csv(index=False), "a"), write(table.rename(columns=str.upper).to_parquet(), "b")]
    before, after = read_alike(paths)
    assert before.ok.tolist() == after.OK.tolist() == ["True", "False"]


@pytest.mark.filterwarnings("ignore::streamefs.data.files.ReadWarning")
@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (["10001", "94110"], ["02134", "10001"], [["10001", "94110"], ["02134", "10001"]]),
        (["1", "2", "3"], ["1", "4+", "4+"], [["1", "2", "3"], ["1", "4+", "4+"]]),
        (range(100), ["low", "off", "1"], [list(range(100)), [None, None, 1]]),
        (["1,5", "1.400"], ["1.5", "1.400"], [[1.5, 1400], [1.5, 1.4]]),
    ],
)
def test_a_column_has_one_kind(one, other, expected, write, values):
    paths = [
        write("x;y\n" + "".join(f"{x};a\n" for x in cells), name)
        for name, cells in (("a", one), ("b", other))
    ]
    assert [values(frame)["x"] for frame in read_alike(paths, header=True)] == expected
    assert [values(frame)["x"] for frame in read_alike(paths[::-1], header=True)] == expected[::-1]


def test_each_keeps_its_own_columns_and_notices(write):
    before, after = read_alike([write("x,y\n1,a\n", "a"), write("An export\n\nx,z,w\n2,b,c\n", "b")])
    assert (list(before), list(after)) == (["x", "y"], ["x", "z", "w"])
    assert (len(before.attrs["notices"]), len(after.attrs["notices"])) == (0, 1)


@pytest.mark.parametrize("order", [1, -1])
def test_files_that_continue_one_another_keep_their_own_decimal_marks(order, write):
    texts = ["x;n\n2,5;1.400\n1,234;7\n", 'x,n\n2.5,"1,400"\n1.234,7\n']
    paths = [write(text, str(index)) for index, text in enumerate(texts)][::order]
    for frame in (read(paths), pd.concat(read_chunks(paths, ReadOptions(), notify=print))):
        assert (frame.x.tolist(), frame.n.tolist()) == ([2.5, 1.234] * 2, [1400, 7] * 2)
