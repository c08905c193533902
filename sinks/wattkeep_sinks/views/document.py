"""Puts views, as JSON, and the scripts that draw them in one offline file.

Names reach the page only inside that JSON, and the scripts set them as text.
"""

import html
import json
from collections.abc import Mapping
from importlib import resources
from string import Template
from typing import Any


def asset(name: str, package: str = __package__) -> str:
    return (resources.files(package) / "assets" / name).read_text("utf-8")


def plotly_js() -> str:
    # Read as a file: importing plotly's own helper for this takes longer than the whole report.
    return (resources.files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")


def offline_page(title: str, views: Mapping[str, Any], script: str, *extras: str) -> str:
    """`script` is the asset that defines `showPage(page, views)`, and `extras` those it needs."""
    return Template(asset("report.html")).substitute(
        title=html.escape(title),
        style=asset("report.css"),
        plotly=plotly_js(),
        scripts="".join(map(asset, ("charts.js", "elements.js", "terms.js", *extras, script))),
        # With no "<" in it, nothing in the JSON can end its element or open a comment.
        views=json.dumps(views, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"),
    )
