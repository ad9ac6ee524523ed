"""The report as one HTML page that needs no other file."""

from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from ageest_cli.reports.galleries import best_and_worst, only_one_right
from ageest_cli.reports.plots import Plot
from ageest_cli.reports.runs import Report


def render_page(report: Report, plots: list[Plot], examples: int) -> str:
    """Each gallery of the page holds at most `examples` faces."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    return environment.get_template("page.html").render(
        report=report,
        plots=plots,
        comparisons=[(pair, only_one_right(pair, examples)) for pair in report.comparisons],
        runs=[(run, best_and_worst(run, examples)) for run in report.runs],
    )
