package dev.craftbus.internal.bus;

import dev.craftbus.Message;

/**
 * How a cache or a directory hears the bus: in order, and on the thread that has the news, so that no user's handler
 * stands between a change and a cache.
 */
public interface Watcher {
    /** Whatever its origin, this member included. */
    default void arrived(Message message) {}

    /** After a gap, a doubt or a registration's first link. The type is "" for all. */
    default void doubted(String type) {}

    default void linked() {}

    default void joined(String serverId) {}

    default void left(String serverId) {}
}
