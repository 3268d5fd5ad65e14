"""The driver of the scenarios that all the clients share. tests/scenarios/README.md defines it."""
