"""`knearest explain`: one prediction, with the training rows that made it."""

from typing import Annotated

from knearest.cli.options import AsJson, ModelFile, TableFile, option, read_options, with_groups
from knearest.cli.terminal import say_json, tell_all, working
from knearest.files.options import ReadOptions, TableError
from knearest.files.text import counted


@with_groups(reading=read_options)
def explain(
    model_file: ModelFile,
    table: TableFile,
    *,
    row: Annotated[int, option("N", "The row to explain; 1 (default) is the first under the header.", min=1)] = 1,
    top: Annotated[int, option("N", "How many neighbours to show. Default: 10. --json has them all.", min=1)] = 10,
    as_json: AsJson = False,
    reading: ReadOptions,
) -> None:
    """Show the training rows behind one prediction.

    Each comes with its row number in the training file, its distance and its share of the vote.

    \b
    Examples:
      knearest explain penguins.knn new.csv --row 3
      knearest explain houses.knn listings.xlsx --row 12 --json
    """
    from knearest.cli.explanation import explanation_as_json, say_explanation
    from knearest.cli.remarks import Warnings
    from knearest.files.origin import open_model, template_of
    from knearest.files.read import stream_table

    with working("Explaining"):
        model = open_model(model_file)
        for block in stream_table(table, reading, like=template_of(model)):
            if (last := block.start + block.frame.height) >= row:
                break
        else:
            raise TableError(f"{block.source.name} has {counted(last, 'row')}. Give a --row from 1 to {last}.")
        at = row - 1 - block.start
        (explanation,) = model.explain(block.frame[at])
    tell_all("note", block.notes)
    Warnings().add(block, explanation.warnings, at)
    if as_json:
        say_json({"row": row, "query": block.frame.row(at, named=True), **explanation_as_json(model, explanation)})
    else:
        say_explanation(model, explanation, block, at, top)
