/** Internal, the top layer: implements the API, and puts the other layers together. */
package redisguard.client;
