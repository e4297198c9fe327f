"""Convolutional sparse coding and dictionary learning."""
