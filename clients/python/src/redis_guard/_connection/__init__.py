"""The way to Redis: connections, routing and outages, for threads and for asyncio."""
