import csv
import gzip
import html.parser
import io
import os

import matplotlib.figure
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from fastclust import plots
from fastclust.tables import TableError, fit_table
from fastclust.tables.read import delimited

ADDED = ["cluster", "nearest_cluster", "distance", "outlier_column"]


def cells(text, **dialect):
    return list(csv.reader(io.StringIO(text, newline=""), **dialect))


@pytest.fixture
def source(grid, file):
    def write(header=grid[0]):
        rows = [header, *map(list, grid[1:])]
        rows[5][1], rows[6][1], rows[7][3], rows[8][4] = " =1+1\r\n\ttab ", "<b>", "NA", "9e3"
        rows[8][1] = "<img src=x onerror=alert(1)>"
        buffer = io.StringIO()
        csv.writer(buffer).writerows(rows)
        return rows, file(buffer.getvalue())

    return write


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_every_cell_comes_back_unchanged(source, tmp_path, monkeypatch, name):
    monkeypatch.setattr(delimited, "STRETCH", 300)
    rows, path = source()
    result = fit_table(path, 2, n_outliers=1)
    result.write(out := tmp_path / name)
    if name.endswith("parquet"):
        table = pyarrow.parquet.read_table(out)
        found = [table.column_names, *(list(row.values()) for row in table.to_pylist())]
    elif name.endswith("gz"):
        found = cells(gzip.decompress(out.read_bytes()).decode(), delimiter="\t")
    else:
        found = cells(out.read_bytes().decode())
    assert [row[:6] for row in found] == rows
    assert found[0][6:] == ADDED
    added = np.array([row[6:9] for row in found[1:]], float).T
    assert np.array_equal(added, [result.labels, result.nearest, result.distances])
    assert [(i, row[9]) for i, row in enumerate(found[1:]) if row[9]] == [(7, "y")]


def test_a_name_clash_loses_nothing(source, tmp_path):
    rows, path = source(["cluster", "cluster_2", "x", "x", "Distance", ""])
    fit_table(path, 2).write(tmp_path / "out.csv")
    header, *found = cells((tmp_path / "out.csv").read_bytes().decode())
    assert header[:6] == [*rows[0][:5], "column_6"]
    assert header[6:] == ["cluster_3", "nearest_cluster", "distance_2", "outlier_column"]
    assert [row[:6] for row in found] == rows[1:]


@pytest.mark.parametrize("name", ["=1+1", "+y", "-y", "@SUM(A1)", "y;=1+1"])
def test_no_added_cell_starts_a_formula(source, tmp_path, name):
    path = source(["id", "name", "when", "x", name, "amount"])[1]
    fit_table(path, 2, n_outliers=1).write(tmp_path / "out.csv")
    cell = cells((tmp_path / "out.csv").read_bytes().decode())[8][-1]
    assert cell.replace("'", "") == name
    assert all(part[0] not in "=+-@" for part in cell.split(";"))


def test_typed_columns_keep_their_types_and_can_be_text(tmp_path):
    table = pa.table(
        {
            "x": pa.array([1.5, 2.5, None, 9], pa.float32()),
            "tags": [["a", "b"], [], None, ["c"]],
            "raw": [b"\xff", b"", None, b"a"],
            "kind": pa.array(list("abab")).dictionary_encode(),
        }
    )
    result = fit_table(table, 2)
    result.write(tmp_path / "out.parquet"), result.write(tmp_path / "out.csv")
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").select(range(4)).equals(table)
    assert cells((tmp_path / "out.csv").read_text())[1][:4] == ["1.5", '["a", "b"]', "ff", "a"]


def test_a_frame_comes_back_as_it_came(three_groups):
    frame = pd.DataFrame(three_groups, index=[f"r{i // 2}" for i in range(300)])
    result = fit_table(frame, 3, n_outliers=2)
    labelled = result.to_frame()
    pd.testing.assert_frame_equal(labelled.iloc[:, :2], frame, check_column_type=False)
    assert np.array_equal(labelled["cluster"], result.labels) and frame.shape == (300, 2)
    polars = fit_table(pl.DataFrame(three_groups), 3, n_outliers=2).to_frame()
    assert isinstance(polars, pl.DataFrame) and polars.columns[2:] == ADDED
    assert np.array_equal(polars["cluster"], result.labels)


def test_the_input_is_safe(source, tmp_path):
    path = source()[1]
    before, result = path.read_bytes(), fit_table(path, 2)
    link = tmp_path / "link.csv"
    (link.hardlink_to if os.name == "nt" else link.symlink_to)(path)  # a symlink needs a privilege
    for write in (result.write, result.write_report):
        with pytest.raises(TableError, match="is the input"):
            write(link)
    assert path.read_bytes() == before
    assert result.to_frame()["id"][6] == "007"


def test_a_file_that_changed_is_not_labelled(source, file, tmp_path):
    path, out = source()[1], file("old", "out.csv")
    result = fit_table(path, 2)
    path.write_bytes(path.read_bytes().replace(b"001", b"1"))
    with pytest.raises(TableError, match="has changed"):
        result.write(out)
    assert out.read_text() == "old" and sorted(tmp_path.iterdir()) == [out, path]


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.sources, self.texts = set(), [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_report_is_self_contained_and_keeps_text_as_text(source):
    name = "</td><script>$\\bad{$"
    path = source(["id", "<i>", "when", "x", name, "amount"])[1]
    if os.name != "nt":  # Windows allows no such name
        path = path.rename(path.with_name("<u>.csv"))
    page = Page(fit_table(path, 2, n_outliers=1, describe="id").to_html())
    assert not page.tags & {"script", "i", "u", "link"}
    assert [source[:22] for source in page.sources] == ["data:image/png;base64,"] * 2
    assert {name, "<img src=x onerror=alert(1)>", "9e3", "008"} <= set(page.texts)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("X", [[[1.0]], [[1.0, 2, 3]] * 4, [[0.0, 1], [1, 1], [1e200, 1]]])
def test_a_degenerate_table_has_a_report(X):
    assert "Projection" in fit_table(np.array(X), 1, n_outliers=len(X) // 3).to_html()


def new_axes():
    return matplotlib.figure.Figure().subplots()


def test_outliers_do_not_shape_the_projection(three_groups):
    X = np.r_[np.c_[three_groups, np.zeros(300)], [[1e9, 0, 1e12]]]
    ax = plots.plot_projection(X, [*np.arange(300) // 100, -1], ax=new_axes())
    points = ax.collections[0].get_offsets()
    assert np.linalg.norm(points[0] - points[150]) == pytest.approx(np.linalg.norm(X[0] - X[150]))
    assert np.ptp(ax.get_xlim()) < 40 and ax.get_xlim()[0] < ax.lines[0].get_xdata()[0] < 40


def test_the_projection_shows_near_clusters_apart():
    centers = np.array([[0, 0, 0], [50, 0, 0], [0, 50, 0], [0, 0, 8], [50, 50, 0]], float)
    axes = plots.projection_axes(centers, np.arange(5))
    assert np.linalg.norm(axes @ centers[3]) > 6


def test_distances_are_drawn_with_the_cut():
    ax = plots.plot_distances([1, 900, np.nan, 2, 3], 1, ax=new_axes())
    curve, _, outliers, cut = ax.lines
    assert curve.get_ydata().tolist() == [900, 3, 2, 1] and outliers.get_ydata().tolist() == [900]
    assert curve.get_xdata()[0] < cut.get_xdata()[0] < curve.get_xdata()[1]


def test_the_overview_has_the_sizes(three_groups):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    figure = fit_table(three_groups[:250], 3).plot()
    assert [bar.get_height() for bar in figure.axes[2].patches] == [100, 100, 50]
    pyplot.close(figure)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("odd", ["", "\n", ",,\n", '"a,b",1,2\n', "c,1,2,\n", "c,1\n", "é,1,2\r"])
def test_lines_that_are_copied_whole_equal_those_that_are_split(file, monkeypatch, ending, odd):
    monkeypatch.setattr(delimited, "STRETCH", 100)
    rows = "".join(f"n{i}, {i}.50,{i % 7}{ending}" for i in range(40))
    path = file(f"name,a,b{ending}{rows}{odd}{rows}last,1,2".encode())
    result, written = fit_table(path, 2, n_outliers=3, lenient=True), []
    assert (1 in {len(block.columns) for block in result.scan.table.read_joined(",")}) != (
        ending == "\r"
    )
    for _ in range(2):
        result.write_to(stream := io.BytesIO())
        written.append(stream.getvalue())
        result.scan.table.read_joined = None
    assert written[0] == written[1]


def test_parquet_gets_a_dictionary_only_where_values_repeat(three_groups, tmp_path):
    frame = pd.DataFrame(three_groups).add_prefix("x")
    frame = frame.assign(kind=np.resize(["a", "b"], len(frame)), size=np.arange(len(frame)) % 5)
    fit_table(frame, 3).write(path := tmp_path / "out.parquet")
    group = pyarrow.parquet.read_metadata(path).row_group(0)
    columns = map(group.column, range(group.num_columns))
    coded = {column.path_in_schema for column in columns if column.has_dictionary_page}
    assert coded >= {"kind", "size", "cluster"} and not coded & {"x0", "distance"}
    pd.testing.assert_frame_equal(pd.read_parquet(path)[frame.columns], frame)
