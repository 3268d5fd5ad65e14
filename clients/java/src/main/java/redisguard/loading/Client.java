package redisguard.loading;

import java.util.concurrent.Semaphore;
import redisguard.connection.Connections;
import redisguard.localfilter.LocalFilters;

/** What all caches of one client share. */
public record Client(
    Connections connections,
    LocalCache local,
    LocalFilters localFilters,
    Flights flights,
    PendingWrites pending,
    Barriers barriers,
    Semaphore outageTurns,
    Semaphore refreshTurns) {}
