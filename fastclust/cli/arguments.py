"""The command's options, and the meaning of those that are not plain."""

import json
import re
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any

from typer import Argument, Option

from fastclust.estimators.catalog import estimator_class, estimator_names


def _known_scale(name: str | None) -> str | None:
    from fastclust.tables.scaling import SCALES

    if name not in (None, "auto", *SCALES):
        raise ValueError(f"--scale must be one of auto, {', '.join(SCALES)}: not {name!r}.")
    return name


Table = Annotated[
    str,
    Argument(
        metavar="TABLE",
        help="CSV or TSV (also .gz), xlsx, Parquet or .npy, or a folder or quoted pattern of the "
        "last two; - is stdin.",
    ),
]
Model = Annotated[str, Argument(metavar="MODEL", help="A file from fit --model.")]
Clusters = Annotated[int, Option("-k", "--clusters", metavar="K", help="The number of clusters.")]
Outliers = Annotated[
    str, Option(metavar="N|P%|auto", help="Rows to leave out: a count, a percentage or auto.")
]
ClusterGrid = Annotated[
    str | None,
    Option("-k", "--clusters", metavar="K-K,K", help="The numbers to try. Default: 1-30."),
]
OutlierGrid = Annotated[
    str | None, Option(metavar="N,P%", help="The outliers to try. Default: 0,1%,2%,5%,10%.")
]
Cost = Annotated[str, Option(metavar="NAME", help="Whose cost to compare: kmeans or kmedian.")]
Plot = Annotated[str | None, Option(metavar="FILE", help="Draw the costs: .png, .svg or .pdf.")]
Method = Annotated[
    str, Option(metavar="NAME", help=f"One of {', '.join(map(str.lower, estimator_names()))}.")
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="A parameter of the method.")
]
Columns = Annotated[
    list[str] | None, Option(metavar="A,B", help="Columns to use. Default: numbers and categories.")
]
Exclude = Annotated[list[str] | None, Option(metavar="A,B", help="Columns not to use.")]
Describe = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="Columns not to use, but to show in the summary and the report."),
]
Categorical = Annotated[
    list[str] | None,
    Option(metavar="A,B|none", help="More columns that are categories; or none at all."),
]
Dates = Annotated[list[str] | None, Option(metavar="A,B", help="Dates to use too, as days.")]
Transform = Annotated[
    list[str] | None,
    Option(
        metavar="A,B|auto|none",
        help="Columns whose long tail is drawn in. Default: the skewed ones.",
    ),
]
Weights = Annotated[str | None, Option(metavar="COLUMN", help="How many times each row counts.")]
Scale = Annotated[
    str | None,
    Option(
        metavar="NAME",
        callback=_known_scale,
        help="auto (default), trimmed, clusters, robust, standard or none (default for .npy).",
    ),
]
Sample = Annotated[int | None, Option(metavar="ROWS", min=1, help="The most rows to fit.")]
Seed = Annotated[int, Option(metavar="N", min=0, help="The same seed gives the same result.")]
Output = Annotated[
    str | None,
    Option("-o", "--output", metavar="FILE", help=".csv, .tsv, .gz or .parquet. Default: stdout."),
]
ModelOutput = Annotated[str | None, Option("--model", metavar="FILE", help="Save the model.")]
Report = Annotated[str | None, Option(metavar="FILE", help="Write an HTML report.")]
LabelsOnly = Annotated[
    bool | None,
    Option(
        "--labels-only/--with-cells",
        help="Write only the new columns, or all cells too. Default: cells, but not the vectors "
        "of a wide .npy or a folder.",
    ),
]
Reasons = Annotated[bool, Option("--reasons", help="Add a column that explains each outlier.")]
CostsOutput = Annotated[
    str | None, Option("-o", "--output", metavar="FILE", help="Write all the costs; - is stdout.")
]
Json = Annotated[
    bool, Option("--json", help="Print the summary as JSON on stdout, in place of the rows.")
]
Quiet = Annotated[bool, Option("-q", "--quiet", help="No summary and no progress.")]
AllLevels = Annotated[
    bool, Option("--all-levels", help="For other processors of this family too, as in an image.")
]
Jobs = Annotated[
    int | None, Option("-j", "--jobs", metavar="N", min=1, help="Processes. Default: one a core.")
]

Sheet = Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")]
Delimiter = Annotated[str | None, Option(metavar="CHAR", help="Between cells; or 'tab'.")]
Encoding = Annotated[str, Option(metavar="NAME", help="Such as cp1252 or utf-16.")]
HeaderRow = Annotated[int | None, Option(metavar="N", help="The row of names; 0 for none.")]
SkipFooter = Annotated[int | None, Option(metavar="N", help="Last rows that are not data.")]
DecimalMark = Annotated[str | None, Option(metavar=".|,", help="The decimal mark.")]
Thousands = Annotated[str | None, Option(metavar=".|,", help="The thousands separator.")]
Missing = Annotated[list[str] | None, Option(metavar="TEXT", help="One more spelling of missing.")]
Units = Annotated[
    list[str] | None, Option("--unit", metavar="TEXT", help="A unit to ignore beside numbers.")
]
DateFormat = Annotated[str | None, Option(metavar="FORMAT", help="Such as %d/%m/%Y.")]
Lenient = Annotated[
    bool | None, Option("--lenient/--strict", help="Count unreadable cells as missing.")
]


def outliers_from(text: str) -> int | float | str:
    """Read 300, 1%, 0.01 or auto as ``n_outliers``."""
    text = text.strip().lower()
    if text == "auto":
        return text
    if text.isdecimal():
        return int(text)
    try:
        share = float(Decimal(text.removesuffix("%")).scaleb(-2 if text.endswith("%") else 0))
    except (InvalidOperation, OverflowError, ValueError):
        share = -1.0
    if not 0 <= share < 1:
        raise ValueError(
            f"--outliers takes a count, a percentage below 100% or auto: not {text!r}."
        )
    return share


def clusters_from(text: str) -> list[int]:
    """Read 2-8 or 3,5,8 as the values of ``n_clusters``."""
    values: list[int] = []
    for part in text.split(","):
        found = re.fullmatch(r"\s*(\d{1,9})(?:(?:-|\.\.|:)(\d{1,9}))?\s*", part)
        run = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not 0 < len(run) <= 1000:
            raise ValueError(f"-k takes up to 1,000 numbers, as in 2-8 or 3,5,8: not {text!r}.")
        values += run
    return values


def power_from(method: str) -> int:
    powers = {"kmeans": 2, "kmedian": 1}
    if (name := method.lower().replace("-", "")) not in powers:
        raise ValueError(f"explore takes --method kmeans or kmedian: not {method!r}.")
    return powers[name]


def picture_format(path: str) -> str:
    if (kind := path.rpartition(".")[2].lower()) not in ("png", "svg", "pdf"):
        raise ValueError(f"--plot takes a .png, .svg or .pdf file: not {path!r}.")
    return kind


def settings_from(settings: list[str] | None) -> dict[str, Any]:
    """Read each NAME=VALUE. Values are read as JSON, and otherwise as text."""
    values = {}
    for setting in settings or []:
        name, equals, text = setting.partition("=")
        if not (equals and name.isidentifier()):
            raise ValueError(f"--set takes NAME=VALUE, as in effort=3: not {setting!r}.")
        try:
            spelled = {"True": "true", "False": "false", "None": "null"}.get(text, text)
            values[name] = json.loads(spelled)
        except ValueError:
            values[name] = text
    return values


def estimator_from(method: str, settings: dict[str, Any]) -> Any:
    estimator = estimator_class(method)()
    own = set(estimator.get_params()) - {estimator._count_parameter, "n_outliers", "random_state"}
    if unknown := [name for name in settings if name not in own]:
        raise ValueError(
            f"--set takes NAME=VALUE with one of {', '.join(sorted(own))}: not {unknown[0]!r}."
        )
    return estimator.set_params(**settings)
