"""Rows as bytes: the codec that a type needs, and the check that a codec loses nothing."""
