"""Denoising and low-rank recovery."""
