/** Internal, the second layer: the module's commands and their replies. */
package redisguard.commands;
