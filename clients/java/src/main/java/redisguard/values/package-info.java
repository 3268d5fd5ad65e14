/** Internal: stores an object graph so that it comes back the same, or says why it cannot. */
package redisguard.values;
