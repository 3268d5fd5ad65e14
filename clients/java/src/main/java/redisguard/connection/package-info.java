/** Internal, the first layer: the way to Redis. It knows nothing of caches. */
package redisguard.connection;
