"""Sphinx's settings for ``make docs``."""

from typing import Any

from sphinx.application import Sphinx

import fastclust

project = "fastclust"
release = fastclust.__version__
copyright = "2026, the fastclust developers"

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]

nitpicky = True  # a link to a missing page, heading or name is a warning, which fails the build
myst_heading_anchors = 3
smartquotes = False  # or --outliers and k-means-- would get dashes

default_role = "py:obj"  # `KMeans` in a docstring is a link
autodoc_typehints = "none"  # the docstrings give the types
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"fastclust {release}"
html_show_sourcelink = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]


def _skip(app: Sphinx, what: str, name: str, member: Any, *_: Any) -> bool | None:
    """Leave methods such as ``get_params`` to scikit-learn's manual, into which they link."""
    ours = (getattr(member, "__module__", None) or "").startswith("fastclust")
    return True if callable(member) and not ours else None


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", _skip)
