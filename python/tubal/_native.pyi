from typing import Any

from numpy.typing import ArrayLike, NDArray

__version__: str

# The algebra.

def t_product(a: ArrayLike, b: ArrayLike) -> NDArray[Any]: ...

# Convolutional coding.

# Patch dictionaries.

# Restoration.
