/** Internal: the module's commands for one client, in its own process, for applications' tests. */
package redisguard.memory;
