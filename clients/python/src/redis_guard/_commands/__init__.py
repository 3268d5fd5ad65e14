"""The commands of the module, with their fallbacks."""
