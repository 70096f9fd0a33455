package dev.craftbus;

import dev.craftbus.internal.base.Deadline;
import dev.craftbus.internal.bus.Member;
import dev.craftbus.internal.memory.MemoryChannel;
import dev.craftbus.internal.memory.Settling;
import dev.craftbus.internal.socket.Transport;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;

/**
 * A network with no relay or socket, for a plugin's tests. Its buses are the real ones, with their real threads, so
 * handlers, requests, caches and directories behave as they do on a server. It is safe from any thread.
 */
public final class MemoryNetwork implements AutoCloseable {
    private static final long SETTLE_SECONDS = 30;

    private final Map<String, MemoryChannel> channels = new ConcurrentHashMap<>();
    private final Transport transport =
            MemoryChannel.transport(channel -> channels.computeIfAbsent(channel, MemoryChannel::new), true);
    private final List<Member> members = new CopyOnWriteArrayList<>();
    private final Settling settling = new Settling();

    /** An empty network. */
    public MemoryNetwork() {}

    /** A bus that has yet to register. On each channel, one bus at a time can be registered under an id. */
    public MessageBus bus(String channel, String serverId) {
        return builder(channel, serverId).build();
    }

    /** Like {@link #bus}, for a bus with an executor or a logger. */
    public MessageBus.Builder builder(String channel, String serverId) {
        return new MessageBus.Builder(transport, channel, serverId, member -> {
            members.add(member);
            return settling.observe(member);
        });
    }

    /**
     * Waits until every message has arrived, and the handlers, caches and directories of the registered buses have done
     * all that follows from it. It waits for no timeout or retry, nor for work that you hand to a thread of your own. If
     * a bus's executor is not an {@code ExecutorService}, it waits only for the tasks that the executor has started.
     *
     * <p>It then throws the first thing that a handler or a listener has thrown since the last call. A request's handler,
     * a load and a save have a caller to fail instead, so of theirs it throws only an {@link AssertionError}.
     *
     * @throws IllegalStateException if they are still busy after 30 seconds, or this thread is interrupted
     */
    public void settle() {
        try {
            boolean isIdle = settling.await(Deadline.in(Duration.ofSeconds(SETTLE_SECONDS)));
            settling.throwFailure();
            if (isIdle) return;
            throw new IllegalStateException("The network is still busy after " + SETTLE_SECONDS
                    + " s. A handler, load or save is blocked, or handlers answer each other for ever");
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
            throw new IllegalStateException("Interrupted while the network settled", interrupted);
        }
    }

    /**
     * Ends every bus with this id without a goodbye, as a crash would. The others see it leave, their requests to it
     * fail, and their caches re-read what it may have changed.
     *
     * @throws IllegalArgumentException if no registered bus has the id
     */
    public void kill(String serverId) {
        List<Member> victims = members.stream()
                .filter(member -> member.serverId().equals(serverId) && member.isRegistered())
                .toList();
        if (victims.isEmpty()) throw new IllegalArgumentException("No registered bus has the id " + serverId);
        victims.forEach(Member::die);
    }

    /** Unregisters every bus, and then throws any failure that {@link #settle} has not. */
    @Override
    public void close() {
        members.forEach(Member::unregister);
        settling.throwFailure();
    }
}
