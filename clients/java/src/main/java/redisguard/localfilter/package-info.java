/** Internal: this process's copies of filters, and what keeps them current. */
package redisguard.localfilter;
