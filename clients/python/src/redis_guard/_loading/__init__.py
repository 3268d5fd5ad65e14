"""Reads: who asks, who waits and who loads."""
