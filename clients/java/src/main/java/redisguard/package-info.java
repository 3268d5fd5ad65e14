/**
 * The client's API. Guard, GuardedCache and what configures them are the top layer, over {@code
 * loading}, {@code commands} and {@code connection}. Those use only the values and exceptions here.
 */
package redisguard;
