"""The subcommands: each turns its options into one call of the Python API."""

import contextlib
import dataclasses
import itertools
import json
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Annotated, Any, BinaryIO

import typer

import fastclust
from fastclust.cli import arguments as a
from fastclust.estimators.catalog import estimator_name
from fastclust.support.atomic import replacing_all, same_file
from fastclust.support.extras import require
from fastclust.support.shard_files import find_shards, names_many
from fastclust.support.streams import tell, while_read

_STDIN, _STDOUT = 0, 1

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fastclust {fastclust.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Segment a table, rank its outliers, and label later tables the same way."""


def _reading(context: typer.Context) -> dict[str, Any]:
    from fastclust.tables import ReadOptions

    given = {field.name: context.params[field.name] for field in dataclasses.fields(ReadOptions)}
    reading = {name: value for name, value in given.items() if value is not None}
    ReadOptions(**reading)  # a wrong one is refused before the slow imports
    return reading


@contextlib.contextmanager
def _run(inputs: list[str], **outputs: str | None) -> Iterator[dict[str, BinaryIO]]:
    """Open the outputs before the work, and put them in place only when all are complete."""
    paths = {option: path for option, path in outputs.items() if path is not None}
    if paths.get("output") == "-":
        del paths["output"]
    inputs = [
        str(file) for name in inputs for file in (find_shards(name) if names_many(name) else [name])
    ]
    sources: list[str | int] = [_STDIN if source == "-" else source for source in inputs]
    if any(same_file(_STDOUT, source) for source in sources):
        raise ValueError("Standard output goes to the input file, which will not be written to.")
    for option, path in paths.items():
        if path in ("", "-"):
            raise ValueError(f"--{option} needs a file name.")
        if any(same_file(path, source) for source in sources):
            raise ValueError(f"--{option} {path} is the input, and will not be written over.")
    for first, second in itertools.combinations(paths, 2):
        if same_file(paths[first], paths[second]):
            raise ValueError(f"--{first} and --{second} are the same file, {paths[first]}.")
    for source in set(inputs) - {"-"}:
        os.stat(source)  # a mistyped name is refused before the slow imports
    if "output" in paths:
        from fastclust.tables.options import check_format

        check_format(paths["output"])
    with warnings.catch_warnings(), replacing_all(paths.values()) as files:
        warnings.showwarning = lambda message, *_, **__: tell(f"fastclust: warning: {message}")
        yield dict(zip(paths, files, strict=True))


def _deliver(
    result: Any,
    files: dict[str, BinaryIO],
    output: str | None,
    as_json: bool,
    quiet: bool,
    *,
    rows: bool = True,
    **writing: Any,
) -> None:
    if "report" in files:
        files["report"].write(result.to_html().encode())
    if "output" in files:
        result.write_to(files["output"], output, verbose=not quiet, **writing)
    elif rows and not as_json:
        with while_read(sys.stdout):
            result.write_to(
                sys.stdout.buffer, verbose=not (quiet or sys.stdout.isatty()), **writing
            )
    if as_json:
        with while_read(sys.stdout):
            print(json.dumps(result.summary, indent=2))
    elif not quiet:
        tell(repr(result))


@app.command()
def fit(
    context: typer.Context,
    table: a.Table,
    clusters: a.Clusters,
    outliers: a.Outliers = "0",
    output: a.Output = None,
    model: a.ModelOutput = None,
    report: a.Report = None,
    labels_only: a.LabelsOnly = None,
    reasons: a.Reasons = False,
    method: a.Method = "kmeans",
    settings: a.Settings = None,
    columns: a.Columns = None,
    exclude: a.Exclude = None,
    describe: a.Describe = None,
    categorical: a.Categorical = None,
    dates: a.Dates = None,
    weights: a.Weights = None,
    scale: a.Scale = None,
    transform: a.Transform = None,
    sample: a.Sample = None,
    seed: a.Seed = 0,
    as_json: a.Json = False,
    quiet: a.Quiet = False,
    sheet: a.Sheet = None,
    delimiter: a.Delimiter = None,
    encoding: a.Encoding = "utf-8",
    header_row: a.HeaderRow = None,
    skip_footer: a.SkipFooter = None,
    decimal: a.DecimalMark = None,
    thousands: a.Thousands = None,
    missing: a.Missing = None,
    units: a.Units = None,
    date_format: a.DateFormat = None,
    lenient: a.Lenient = None,
) -> None:
    """Cluster a table's rows, leaving out those that fit worst."""
    if clusters < 1:
        raise ValueError(f"-k must be at least 1: not {clusters}.")
    n_outliers, method = a.outliers_from(outliers), estimator_name(method)
    parameters, reading = a.settings_from(settings), _reading(context)
    with _run([table], output=output, model=model, report=report) as files:
        from fastclust.tables import fit_table

        result = fit_table(
            table,
            clusters,
            n_outliers=n_outliers,
            method=a.estimator_from(method, parameters),
            columns=columns or None,
            exclude=exclude,
            describe=describe,
            weights=weights,
            categorical=categorical or None,
            dates=dates,
            scale=scale,
            transform=transform or None,
            sample=sample,
            random_state=seed,
            verbose=not quiet,
            **reading,
        )
        if model:
            from fastclust.persistence.models import dump

            dump(result.model, files["model"])
        _deliver(result, files, output, as_json, quiet, labels_only=labels_only, reasons=reasons)


@app.command()
def predict(
    context: typer.Context,
    model: a.Model,
    table: a.Table,
    output: a.Output = None,
    report: a.Report = None,
    labels_only: a.LabelsOnly = None,
    reasons: a.Reasons = False,
    describe: a.Describe = None,
    as_json: a.Json = False,
    quiet: a.Quiet = False,
    sheet: a.Sheet = None,
    delimiter: a.Delimiter = None,
    encoding: a.Encoding = "utf-8",
    header_row: a.HeaderRow = None,
    skip_footer: a.SkipFooter = None,
    decimal: a.DecimalMark = None,
    thousands: a.Thousands = None,
    missing: a.Missing = None,
    units: a.Units = None,
    date_format: a.DateFormat = None,
    lenient: a.Lenient = None,
) -> None:
    """Label another table with a saved model."""
    reading = _reading(context)
    with _run([model, table], output=output, report=report) as files:
        from fastclust.tables import TableModel

        loaded = fastclust.load(model)
        if not isinstance(loaded, TableModel):
            loaded = TableModel.around(loaded)
        result = loaded.predict(table, describe=describe, verbose=not quiet, **reading)
        _deliver(result, files, output, as_json, quiet, labels_only=labels_only, reasons=reasons)


@app.command()
def explore(
    context: typer.Context,
    table: a.Table,
    clusters: a.ClusterGrid = None,
    outliers: a.OutlierGrid = None,
    output: a.CostsOutput = None,
    plot: a.Plot = None,
    method: a.Cost = "kmeans",
    columns: a.Columns = None,
    exclude: a.Exclude = None,
    describe: a.Describe = None,
    categorical: a.Categorical = None,
    dates: a.Dates = None,
    weights: a.Weights = None,
    scale: a.Scale = None,
    transform: a.Transform = None,
    sample: a.Sample = None,
    seed: a.Seed = 0,
    as_json: a.Json = False,
    quiet: a.Quiet = False,
    sheet: a.Sheet = None,
    delimiter: a.Delimiter = None,
    encoding: a.Encoding = "utf-8",
    header_row: a.HeaderRow = None,
    skip_footer: a.SkipFooter = None,
    decimal: a.DecimalMark = None,
    thousands: a.Thousands = None,
    missing: a.Missing = None,
    units: a.Units = None,
    date_format: a.DateFormat = None,
    lenient: a.Lenient = None,
) -> None:
    """Suggest the numbers of clusters and outliers, from a grid of fits."""
    ks = None if clusters is None else a.clusters_from(clusters)
    ms = None if outliers is None else [a.outliers_from(part) for part in outliers.split(",")]
    power, kind = a.power_from(method), plot and a.picture_format(plot)
    reading = _reading(context)
    with _run([table], output=output, plot=plot) as files:
        from fastclust.tables import explore_table

        result = explore_table(
            table,
            ks,
            ms,
            power=power,
            columns=columns or None,
            exclude=exclude,
            describe=describe,
            weights=weights,
            categorical=categorical or None,
            dates=dates,
            scale=scale,
            transform=transform or None,
            sample=sample,
            random_state=seed,
            verbose=not quiet,
            **reading,
        )
        if plot:
            figure = require("matplotlib.figure", "plot").Figure((11, 4.5), layout="tight")
            result.plot(figure).savefig(files["plot"], format=kind, dpi=150)
        _deliver(result, files, output, as_json, quiet, rows=quiet or output == "-")


@app.command("compile")
def compile_kernels(
    all_levels: a.AllLevels = False, jobs: a.Jobs = None, quiet: a.Quiet = False
) -> None:
    """Compile the kernels that are not stored yet, so that no fit waits."""
    count = fastclust.precompile(all_levels=all_levels, n_jobs=jobs, verbose=not quiet)
    if not quiet:
        tell(f"Every kernel is stored; {count} had to be compiled.")
