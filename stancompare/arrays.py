"""Names for the kinds of array that the package passes around."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
