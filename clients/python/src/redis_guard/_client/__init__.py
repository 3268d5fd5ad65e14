"""What a client does beside reading: writes, their retries, and filters."""
