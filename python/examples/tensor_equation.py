"""Solves a tensor equation and truncates a t-SVD, at order 4 and under the DCT."""

import numpy as np

from tubal.linalg import t_least_squares, t_product, t_svd, t_transpose, tubal_rank

rng = np.random.default_rng(0)
a = rng.standard_normal((40, 3, 8, 6))  # [rows, columns, *tubes]
x = rng.standard_normal((3, 30, 8, 6))
b = t_product(a, x, transform="dct")

print("tubal rank:", tubal_rank(b, transform="dct"))
print("solution recovered:", np.allclose(t_least_squares(a, b, transform="dct"), x))

u, s, v = t_svd(b, rank=3, transform="dct")
truncated = t_product(t_product(u, s, transform="dct"), t_transpose(v, transform="dct"), transform="dct")
print("three singular tubes suffice:", np.allclose(truncated, b))
