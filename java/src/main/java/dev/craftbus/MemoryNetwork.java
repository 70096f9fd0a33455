package dev.craftbus;

import java.net.URI;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/**
 * A network with no relay or socket, for a plugin's tests. Its buses are the real ones, with their real threads, so
 * handlers, requests, caches and directories behave as they do on a server. It is safe from any thread.
 */
public final class MemoryNetwork implements AutoCloseable {
    private static final long SETTLE_SECONDS = 30;

    private final Map<String, MemoryChannel> channels = new ConcurrentHashMap<>();
    private final List<MessageBus> buses = new CopyOnWriteArrayList<>();
    private final RelayLink link = new RelayLink(
            List.of(URI.create("memory://network")),
            "",
            null,
            dial -> channels.computeIfAbsent(dial.member().channel, MemoryChannel::new)
                    .open(dial));

    /** An empty network. */
    public MemoryNetwork() {}

    /** A bus that has yet to register. On each channel, one bus at a time can be registered under an id. */
    public MessageBus bus(String channel, String serverId) {
        return add(builder(channel, serverId).build());
    }

    /**
     * Waits until every message has arrived, and the handlers, caches and directories of the registered buses have done
     * all that follows from it. It waits for no timeout or retry, nor for work that you hand to a thread of your own.
     *
     * @throws IllegalStateException if they are still busy after 30 seconds, or this thread is interrupted
     */
    public void settle() {
        long started = System.nanoTime();
        for (List<Jobs> jobs = jobs(); !(Jobs.idle(jobs) && jobs.equals(jobs())); jobs = jobs()) {
            if (Thread.currentThread().isInterrupted())
                throw new IllegalStateException("Interrupted while the network settled");
            if (System.nanoTime() - started > TimeUnit.SECONDS.toNanos(SETTLE_SECONDS)) {
                throw new IllegalStateException("The network is still busy after " + SETTLE_SECONDS
                        + " s. A handler, load or save is blocked, or handlers answer each other for ever");
            }
            LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(1));
        }
    }

    /**
     * Ends every bus with this id without a goodbye, as a crash would. The others see it leave, their requests to it
     * fail, and their caches re-read what it may have changed.
     *
     * @throws IllegalArgumentException if no registered bus has the id
     */
    public void kill(String serverId) {
        List<Registration> victims = buses.stream()
                .filter(bus -> bus.serverId().equals(serverId))
                .flatMap(bus -> bus.active().stream())
                .toList();
        if (victims.isEmpty()) throw new IllegalArgumentException("No registered bus has the id " + serverId);
        victims.forEach(Registration::die);
    }

    /** Unregisters every bus. */
    @Override
    public void close() {
        buses.forEach(MessageBus::unregister);
    }

    MessageBus.Builder builder(String channel, String serverId) {
        return MessageBus.builder(link, channel, serverId);
    }

    MessageBus add(MessageBus bus) {
        buses.add(bus);
        return bus;
    }

    private List<Jobs> jobs() {
        return buses.stream()
                .filter(bus -> bus.active().isPresent())
                .flatMap(bus -> bus.member().jobs.stream())
                .toList();
    }
}
