"""What a client keeps, and what it does beside reading: writes, their retries, and filters."""
