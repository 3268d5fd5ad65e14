/** Internal, the third layer: who loads, who waits, and what this process keeps. */
package redisguard.loading;
