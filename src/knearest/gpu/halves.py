"""Rows and queries as lines of float16, whose product gives a lower bound on their distance.

*Frame.* Coordinates are measured from a centre amid the rows, in a unit that is a power of two, and clipped to
±EDGE. That removes a common offset and any overflow. Clipping only brings points closer, so a lower bound in the
frame holds outside it.

*Inputs.* A point v is rounded to v̂, with subnormals set to zero here, so that no card can treat them in its own
way. Then |v − v̂| ≤ η|v̂| + τ, where η is ROUNDING and τ = SMALLEST·√columns. Let n = |q̂| and D = |q̂ − x̂|.
Since |x̂| ≤ n + D, the triangle inequality gives

    |q − x| ≥ (1 − η) D − 2ηn − 2τ.                                                                          (1)

No term belongs to a row, so an outlier loosens no other row's bound.

*Product.* Three more columns carry h ≤ (1 − 2γ)|x̂|²/2, so that one product gives the *score* S ≈ q̂·x̂ − h. A product
of two halves is exact in float32. Tensor cores add a few at a time, in an unknown order: they align them to the
largest, cut each to 24 bits, and cut the sum again. Each cut loses under 2⁻²³ of the terms' total magnitude, and
there are at most three a column (the term, the running sum and the result). So, with γ = 2⁻²¹ × the columns,

    S ≥ q̂·x̂ − h − γ (n|x̂| + |x̂|²/2) ≥ q̂·x̂ − |x̂|²/2 − γn²/2,  and so  D² ≥ (1 − γ) n² − 2S.                    (2)

Sums and results are never narrower than float32: see `product`. What η and γ have to spare covers the float64
arithmetic around them.
"""

import math

import numpy as np
import torch
from torch import Tensor

from knearest.search.engine import padded

EDGE, SMALLEST = 2.0**15, 2.0**-14  # within float16's normal range
ROUNDING = 2.0**-11 * (1 + 2.0**-8)  # to nearest, perhaps by way of float32
LOSS_A_COLUMN = 2.0**-21
MOST_COLUMNS = 2**19  # γ must stay under 1/2
TYPICAL_BITS = 4  # a typical row's largest coordinate is near 2⁴: more trades room for outliers for detail near 0
PLACES = (2.0**15, 2.0**5, 2.0**-5)  # h is written as three halves, with these place values
ALIGNMENT = 8  # tensor cores want lines of whole 16-byte words


def _rounded(values: Tensor) -> Tensor:
    """The nearest normal float16 or zero within ±EDGE, as float64."""
    return values.clamp(-EDGE, EDGE).masked_fill_(values.abs() < SMALLEST, 0).half().double()


def product(queries: Tensor, rows: Tensor) -> Tensor:
    """The scores (queries, rows) in float32, whatever PyTorch's settings say about precision."""
    if queries.is_cuda and not torch.backends.cuda.matmul.allow_fp16_accumulation:
        # cuBLAS may join partial sums in the type of its output, so a float16 output would have no useful bound.
        with torch.autocast("cuda", enabled=False):
            return torch.mm(queries, rows.T, out_dtype=torch.float32)
    # PyTorch refuses that call here. Its settings can narrow a float32 product, but none touches float64.
    return torch.mm(queries.double(), rows.double().T).float()


class Halves:
    """The frame, chosen from a sample of the rows, and the bound in both directions."""

    def __init__(self, sample: np.ndarray, device: torch.device) -> None:
        self.columns, self.device = sample.shape[1], device
        if self.columns > MOST_COLUMNS:
            raise ValueError(f"X has {self.columns:,} columns, and a GPU serves {MOST_COLUMNS:,}; use device='cpu'.")
        self.width = padded(self.columns + len(PLACES), ALIGNMENT)
        self.loss = LOSS_A_COLUMN * self.width
        centre = np.quantile(sample.astype(np.float64), 0.5, axis=0, method="lower")
        extents = np.abs(sample / 2 - centre / 2).max(axis=1)  # halved, so that no difference overflows
        typical = np.quantile(extents[extents > 0], 0.5, method="lower") if extents.any() else 1.0
        self.unit = 2.0 ** min(max(math.frexp(typical)[1] + 1 - TYPICAL_BITS, -1000), 1000)
        self.centre = torch.tensor(centre, device=device)

    def _lines(self, points: np.ndarray) -> tuple[Tensor, Tensor]:
        """The rounded points, with zeros in the further columns, and their squared norms."""
        values = _rounded((torch.tensor(points, device=self.device).double() - self.centre) * (1 / self.unit))
        return torch.nn.functional.pad(values.half(), (0, self.width - self.columns)), values.square().sum(dim=1)

    def rows(self, points: np.ndarray) -> Tensor:
        lines, squares = self._lines(points)
        rest = squares * (0.5 - self.loss)
        for column, place in enumerate(PLACES, self.columns):
            digit = _rounded(rest * ((1 - 2 * ROUNDING) / place))  # never above what is left of h
            lines[:, column], rest = digit, rest - digit * place
        return lines

    def queries(self, points: np.ndarray) -> tuple[Tensor, Tensor]:
        """Lines (queries, width), and their norms (queries, 1)."""
        lines, squares = self._lines(points)
        for column, place in enumerate(PLACES, self.columns):
            lines[:, column] = -place
        return lines, squares.sqrt()[:, None]

    def _margins(self, norms: Tensor) -> Tensor:
        return 2 * ROUNDING * norms + 2 * SMALLEST * math.sqrt(self.columns)

    def least_costs(self, scores: Tensor, norms: Tensor) -> Tensor:
        """Lower bounds on squared distances, by (2) and then (1). A lower score never has a lower bound."""
        gaps = ((1 - self.loss) * norms.square() - 2 * scores.double()).clamp(min=0).sqrt()
        return (((1 - ROUNDING) * gaps - self._margins(norms)).clamp(min=0) * self.unit).square()

    def floors(self, costs: np.ndarray, norms: Tensor) -> Tensor:
        """The inverse: a row whose squared distance is at most its query's cost scores above the query's floor."""
        lengths = torch.tensor(costs[:, None], device=self.device).sqrt() * (1 / self.unit)
        gaps = (lengths + self._margins(norms)) / (1 - ROUNDING)
        floors = (((1 - self.loss) * norms.square() - gaps.square()) / 2).float()
        return floors.nextafter(torch.full_like(floors, -math.inf))
