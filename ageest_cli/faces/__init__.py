"""Decoding photos, finding faces, and cutting them out."""
