"""The array type that the library passes around."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
