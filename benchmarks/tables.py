"""What the figures share."""

from typing import Any

import numpy as np
import pandas as pd

from compare.report.wording.text import markdown_table


def table(header: str, rows: list[list[object]], words: int = 1) -> str:
    columns = header.split("|")
    return markdown_table(
        columns, [list(map(str, row)) for row in rows], range(words, len(columns))
    )


def rms(values: Any) -> str:
    return f"{np.sqrt(np.mean(np.square(np.asarray(values, float)))):.1f}"


def out_of(flags: pd.Series) -> str:
    return f"{int(flags.sum())}/{len(flags)}"
