package dev.craftbus;

import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.LongSupplier;

/** What outlasts a registration: who a bus is, and what its user has attached to it. */
final class Member {
    final String channel;
    final String serverId;
    final Log log;
    /** In nanoseconds. Caches age by it. */
    final LongSupplier clock;

    final Set<Jobs> jobs = ConcurrentHashMap.newKeySet();
    final Map<String, Listeners<Message>> handlers = new ConcurrentHashMap<>();
    final Map<String, MessageBus.AsyncRequestHandler> responders = new ConcurrentHashMap<>();
    final Listeners<Gap> gap;
    final Listeners<Void> ready;
    final Listeners<String> join;
    final Listeners<String> leave;
    /** For caches, whatever the origin, and at once: no user's handler may stand between a change and a cache. */
    final Listeners<Message> arrived;
    /** The same for a gap, a doubt or a registration's first link, with the type that it concerns, or "" for all. */
    final Listeners<String> doubted;
    /** For directories: {@code ready}, {@code join} and {@code leave} at once, and in order with {@code arrived}. */
    final Listeners<Void> linked;

    final Listeners<String> joined;
    final Listeners<String> left;

    Member(String channel, String serverId, Log log, LongSupplier clock) {
        this.channel = requireChannel(channel);
        this.serverId = requireId("The server id", serverId);
        this.log = log;
        this.clock = clock;
        gap = new Listeners<>("A gap listener", log);
        ready = new Listeners<>("A ready listener", log);
        join = new Listeners<>("A join listener", log);
        leave = new Listeners<>("A leave listener", log);
        arrived = new Listeners<>("Invalidating a cache", log);
        doubted = new Listeners<>("Invalidating a cache", log);
        linked = new Listeners<>("Updating a player directory", log);
        joined = new Listeners<>("Updating a player directory", log);
        left = new Listeners<>("Updating a player directory", log);
    }

    String requireOther(String to) {
        if (serverId.equals(to)) throw new IllegalArgumentException("A member cannot send to itself");
        return requireId("The receiver's id", to);
    }

    static String requireId(String what, String id) {
        if (id != null && !id.isBlank()) return id;
        throw new IllegalArgumentException(what + " is missing or blank. Give each member its own, such as \"hub\"");
    }

    private static String requireChannel(String channel) {
        String problem;
        if (!Objects.requireNonNull(channel, "channel").matches("[a-z0-9_.-]+:[a-z0-9_./-]+")) {
            problem =
                    "it must be lower-case namespace:name, as in \"myplugin:sync\". Both parts allow a-z, 0-9, \"_\", \".\" and \"-\", and the name also \"/\"";
        } else if (channel.length() > 64) problem = "it is longer than 64 characters";
        else if (channel.matches("minecraft:(register|unregister|brand)")) problem = "the game itself uses it";
        else return channel;
        throw new IllegalArgumentException("Bad channel \"" + Log.printable(Log.clip(channel, 80)) + "\": " + problem);
    }
}
