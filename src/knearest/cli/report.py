"""`knearest report`: one page of HTML about a model."""

from pathlib import Path
from typing import Annotated

import typer

from knearest.cli.options import ModelFile, option, output_option
from knearest.cli.terminal import tell, working


def report(
    model_file: ModelFile,
    output: Annotated[Path | None, output_option("The .html file to write; - is standard output.")],
    columns: Annotated[
        list[str] | None, option("COLUMN", "One or two numeric columns to plot over. Default: the weightiest.")
    ] = None,
) -> None:
    """Write a page of HTML about a model.

    It shows the score, the decisions, the plots and the training rows whose labels look wrong. The page needs no other
    file and no network. It shows some of the training rows.

    \b
    Examples:
      knearest report penguins.knn -o report.html
      knearest report wine.knn --columns total_sulfur_dioxide,chlorides -o wine.html
    """
    from knearest.files.drafts import check_output, draft_of
    from knearest.files.names import find_names
    from knearest.files.origin import open_model
    from knearest.report.page import render_page

    check_output(output, [model_file])
    if output and output.suffix.lower() not in ("", ".html", ".htm"):
        raise typer.BadParameter(
            "The report is a web page: name it .html. A browser prints it as PDF.", param_hint="-o"
        )
    with working("Drawing"):
        model = open_model(model_file)
        page = render_page(model, find_names(columns or (), [column.name for column in model.columns], "The model"))
    with draft_of(output) as draft:
        draft.write_text(page, encoding="utf-8")
    if output:
        tell(f"Wrote {output}. Open it in a browser.")
