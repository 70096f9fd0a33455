package dev.craftbus.internal.link;

import dev.craftbus.internal.base.Log;
import java.util.Objects;
import java.util.function.LongSupplier;

/**
 * Who a bus is.
 *
 * @param isTracked whether the bus is among the others' members
 * @param clock in nanoseconds. Caches age by it
 */
public record Identity(String channel, String serverId, boolean isTracked, LongSupplier clock) {
    public Identity {
        requireChannel(channel);
        requireId("The server id", serverId);
    }

    public static String requireId(String what, String id) {
        if (id != null && !id.isBlank()) return id;
        throw new IllegalArgumentException(what + " is missing or blank. Give each member its own, such as \"hub\"");
    }

    private static void requireChannel(String channel) {
        String problem;
        if (!Objects.requireNonNull(channel, "channel").matches("[a-z0-9_.-]+:[a-z0-9_./-]+")) {
            problem =
                    "it must be lower-case namespace:name, as in \"myplugin:sync\". Both parts allow a-z, 0-9, \"_\", \".\" and \"-\", and the name also \"/\"";
        } else if (channel.length() > 64) problem = "it is longer than 64 characters";
        else if (channel.matches("minecraft:(register|unregister|brand)")) problem = "the game itself uses it";
        else return;
        throw new IllegalArgumentException("Bad channel \"" + Log.printable(Log.clip(channel, 80)) + "\": " + problem);
    }
}
