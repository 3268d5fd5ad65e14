/**
 * The client's API. It names nothing that implements it. The other packages are internal, but for
 * {@code spring}, and layers.xml says which of them may use which.
 */
package redisguard;
