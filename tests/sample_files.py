"""One small table, and the ways in which people save it."""

import gzip
import io
from datetime import date

import polars as pl
import xlsxwriter

CLEAN = pl.DataFrame(
    {
        "city": ["Zürich", "São Paulo", "Zürich", "Lyon, FR", "São Paulo", "Zürich"],
        "joined": [date(2021, 3, day) for day in (1, 9, 14, 2, 28, 5)],
        "income": [1200.5, 48000.25, None, -310.0, 5.75, 1234567.5],
        "visits": [3, 0, 12, 7, 1500, 4],
        "member": ["yes", "no", "no", "yes", "no", "yes"],
    }
)
TEXT = CLEAN.write_csv()
HEADER, *LINES = TEXT.splitlines()
SEMICOLONS = CLEAN.write_csv(separator=";", decimal_comma=True)


def joined(*lines):
    return "\n".join(lines) + "\n"


SAVED = {
    "clean": TEXT,
    "tabs": CLEAN.write_csv(separator="\t"),
    "bars": CLEAN.write_csv(separator="|"),
    "semicolons and decimal commas": SEMICOLONS,
    "all quoted": CLEAN.write_csv(quote_style="always"),
    "single quotes": CLEAN.write_csv(quote_char="'", quote_style="non_numeric"),
    "spaces after commas": CLEAN.select(reversed(CLEAN.columns)).write_csv(separator="|").replace("|", ", ")
    .replace("Lyon, FR", '"Lyon, FR"'),
    "Windows line ends": TEXT.replace("\n", "\r\n"),
    "old Mac line ends": TEXT.replace("\n", "\r"),
    "no last line end": TEXT.rstrip(),
    "byte order mark": TEXT.encode("utf-8-sig"),
    "Windows-1252": TEXT.encode("cp1252"),
    "UTF-16": CLEAN.write_csv(separator="\t").encode("utf-16"),
    "separate accents": TEXT.replace("ü", "u\u0308"),
    "gzip": gzip.compress(TEXT.encode()),
    "title": joined("Members, by city", "", HEADER, *LINES),
    "padded title": joined("Members,,,,", ",,,,", HEADER, *LINES),
    "export details": joined("Exported:,2024-05-01", "Rows,6", "", HEADER, *LINES),
    "comments": joined("# one, two, three, four, five", "#", HEADER, *LINES[:2], "# checked", *LINES[2:]),
    "commented header": joined("# " + HEADER, *LINES),
    "separator line": "sep=;\n" + SEMICOLONS,
    "code fence": joined("```csv", HEADER, *LINES, "```"),
    "group names": joined("Who,Who,Money,Money,", HEADER, *LINES),
    "units": joined(HEADER, ",,EUR,a year,", *LINES),
    "blank rows": joined("", HEADER, "", *LINES[:3], "   ", ",,,,", *LINES[3:], ",,,,", ""),
    "footer": joined(HEADER, *LINES, "", "Source: the club, May 2024", "Provisional"),
    "padded footer": joined(HEADER, *LINES, "Figures are provisional,,,,"),
    "totals": joined(HEADER, *LINES, "Total,,1283464,1526,"),
    "totals without a label": joined(HEADER, *LINES, "", ",,1283464,1526,"),
    "totals under any label": joined(HEADER, *LINES, "Everyone,,1283464,1526,"),
    "totals under the dates": joined(HEADER, *LINES, ",Total members,1283464,1526,"),
    "totals and averages": joined(HEADER, *LINES, "Total,,1283464,1526,", "Average,,256692.8,254.3,"),
    "totals on top": joined(HEADER, ",,EUR,a year,", "Total,,1283464,1526,", *LINES),
    "subtotals": joined(HEADER, LINES[0], "Zürich Total,,1200.5,3,", *LINES[1:5], "Subtotal,,1,2,", LINES[5]),
    "units without letters": joined(HEADER, ",,$,-,", *LINES),
    "a rule under the header": joined(HEADER, "----,------,------,------,------", *LINES),
    "header again": joined(HEADER, *LINES[:3], HEADER, *LINES[3:]),
    "pandas index": joined("," + HEADER, *(f"{row},{line}" for row, line in enumerate(LINES))),
    "pandas index, saved twice": joined("Unnamed: 0," + HEADER, *(f"{row},{line}" for row, line in enumerate(LINES))),
    "R row names": joined(HEADER, *(f'"{row + 1}",{line}' for row, line in enumerate(LINES))),
    "trailing separators": joined(*(line + ",," for line in [HEADER, *LINES])),
    "stray spaces and case": joined(" " + HEADER, *LINES[:-1], " ZÜRICH ,2021-03-05,1234567.5, 4,Yes"),
    "money": TEXT.replace("1200.5", '"$1,200.50"').replace("-310.0", "($310)").replace("1500", '"1,500"'),
    "thousands points": SEMICOLONS.replace("1234567,5", "1.234.567,5 €").replace("1500", "1.500"),
    "thousands spaces": SEMICOLONS.replace("48000,25", "48\u202f000,25").replace("-310", "\u2212310"),
    "dates with dots": CLEAN.write_csv(date_format="%d.%m.%Y"),
    "day first": CLEAN.write_csv(date_format="%d/%m/%Y"),
    "month first": CLEAN.write_csv(date_format="%-m/%-d/%y"),
    "month names": CLEAN.write_csv(separator="\t", date_format="%B %-d, %Y"),
    "midnight": CLEAN.with_columns(pl.col("joined").cast(pl.Datetime)).write_csv(),
    **{f"gap as {gap}": CLEAN.write_csv(null_value=gap) for gap in ("?", "n/a", "NA", "-", "***", "#DIV/0!", "NaN")},
}  # fmt: skip


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "d/m/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number + 1, 1, row)
    return file.getvalue()


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()
