"""A stand-in for the module, under the real client, for an application's unit tests."""
