package dev.craftbus;

import dev.craftbus.internal.base.Deadline;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Observer;
import dev.craftbus.internal.bus.Handlers;
import dev.craftbus.internal.bus.Member;
import dev.craftbus.internal.link.Identity;
import dev.craftbus.internal.memory.MemoryChannel;
import dev.craftbus.internal.settings.Settings;
import dev.craftbus.internal.socket.Transport;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.LongSupplier;
import java.util.logging.Logger;

/**
 * One member's view of one channel. It is safe from any thread, and only {@link #unregister} and {@link #close} wait.
 *
 * <p>Handlers and listeners run one at a time, in order, on the bus's own thread or the {@linkplain Builder#executor
 * given executor}. Futures complete on other threads of the bus. Each method that adds a callback returns its undo.
 */
public final class MessageBus implements AutoCloseable {
    @FunctionalInterface
    public interface MessageHandler {
        void handle(Message message) throws Exception;
    }

    @FunctionalInterface
    public interface RequestHandler {
        /** Returns the reply's payload. Null replies with "". */
        String handle(Message request) throws Exception;
    }

    @FunctionalInterface
    public interface AsyncRequestHandler {
        CompletionStage<String> handle(Message request) throws Exception;
    }

    public static final class Builder {
        private final Transport transport;
        private final String channel;
        private final String serverId;
        private final Function<Member, Observer> observe;
        private Logger logger = Logger.getLogger("craftbus");
        private Executor executor;
        private boolean track = true;
        private LongSupplier clock = System::nanoTime;

        Builder(Transport transport, String channel, String serverId, Function<Member, Observer> observe) {
            this.transport = transport;
            this.observe = observe;
            this.channel = channel;
            this.serverId = serverId;
        }

        /** Default: the logger named {@code craftbus}. */
        public Builder logger(Logger logger) {
            this.logger = Objects.requireNonNull(logger, "logger");
            return this;
        }

        /** Runs the handlers and listeners, still one at a time. A task gives way once it has taken 10 ms. */
        public Builder executor(Executor executor) {
            this.executor = Objects.requireNonNull(executor, "executor");
            return this;
        }

        /** Be among the others' members, and be told of them. Default: true. */
        public Builder track(boolean track) {
            this.track = track;
            return this;
        }

        Builder clock(LongSupplier nanos) {
            clock = nanos;
            return this;
        }

        public MessageBus build() {
            var bus = new MessageBus(this);
            if (!transport.hasOthers())
                logger.info(Log.printable("There is no " + Settings.FILE.toAbsolutePath() + ", so " + channel
                        + " runs on this server alone. To join a network, make that file with craftbus pair"));
            return bus;
        }
    }

    private final Member member;
    private final Handlers handlers;

    /** @throws IllegalArgumentException for a blank server id, or a channel that is not {@code namespace:name} */
    public MessageBus(RelayLink link, String channel, String serverId) {
        this(builder(link, channel, serverId));
    }

    private MessageBus(Builder builder) {
        var identity = new Identity(builder.channel, builder.serverId, builder.track, builder.clock);
        member = new Member(builder.transport, identity, builder.executor, builder.logger, builder.observe);
        handlers = member.handlers();
    }

    public static Builder builder(RelayLink link, String channel, String serverId) {
        return new Builder(
                Objects.requireNonNull(link, "link").transport(), channel, serverId, member -> Observer.NONE);
    }

    /**
     * Takes {@code url}, {@code token}, {@code server-id}, and {@code fingerprint} or {@code ca-file}, from
     * {@code craftbus.properties} in the server's folder. Variables such as {@code CRAFTBUS_URL} override it.
     *
     * @throws IllegalStateException if a setting is missing or wrong. The message names the file and the key
     */
    public static Builder configured(String channel) {
        return builder(new Settings(Settings.FILE, System.getenv()), channel);
    }

    /**
     * Like {@link #configured}, for a plugin that may also run on a single server. With no {@code craftbus.properties} and
     * none of its variables, the bus has the id {@code alone} and no other members, and logs one line. Caches, the
     * directory and leases work on it as on any other.
     *
     * @throws IllegalStateException if there are settings, and one is missing or wrong
     */
    public static Builder configuredOrAlone(String channel) {
        var settings = new Settings(Settings.FILE, System.getenv());
        if (!settings.areAbsent()) return builder(settings, channel);
        return new Builder(
                MemoryChannel.transport(MemoryChannel::new, false), channel, "alone", member -> Observer.NONE);
    }

    /**
     * Starts to connect, unless it already has. The future completes once subscribed, and waits through an outage. If
     * every relay refuses this member, that is logged, and the future fails with {@code REFUSED}. The bus then goes on
     * trying slowly until {@link #unregister}, and {@link #onReady} tells when it is let in.
     */
    public CompletableFuture<Void> register() {
        return member.register();
    }

    /**
     * Lets request handlers reply and what was published leave, then closes the socket and ends the threads. It usually
     * takes a few round trips. It gives up on held messages once the relay has confirmed none for 5 s, or after 1.5 s if
     * the relay has never been reached or has been away for longer.
     */
    public void unregister() {
        member.unregister();
    }

    /** Like {@link #unregister()}, but waits for up to this long in all. Threads that it interrupts get 200 ms more. */
    public void unregister(Duration limit) {
        member.unregister(Deadline.in(limit));
    }

    /** The same as {@link #unregister()}. */
    @Override
    public void close() {
        unregister();
    }

    public String serverId() {
        return member.serverId();
    }

    /** Whether the link is up. While it is down, messages are held. */
    public boolean connected() {
        return member.connected();
    }

    /**
     * The ids of the other tracked members, sorted. Empty without tracking. Not all are game servers: bots and stores are
     * members too, and so is a relay's outbox, as {@code database}.
     */
    public List<String> members() {
        return member.members();
    }

    public Runnable subscribe(String type, MessageHandler handler) {
        return handlers.subscribe(type, handler);
    }

    /** Messages may have been lost, so re-read. */
    public Runnable onGap(Consumer<Gap> listener) {
        return handlers.gap.add(listener::accept);
    }

    /** Runs each time that the link comes up, the first included. Only a gap says that something was missed. */
    public Runnable onReady(Runnable listener) {
        Objects.requireNonNull(listener, "listener");
        return handlers.ready.add(nothing -> listener.run());
    }

    public Runnable onJoin(Consumer<String> listener) {
        return handlers.join.add(listener::accept);
    }

    public Runnable onLeave(Consumer<String> listener) {
        return handlers.leave.add(listener::accept);
    }

    /**
     * Sends to every other member. True means that it is on its way, or is held until the link is back: for up to 60 s,
     * and up to 16 MiB.
     */
    public boolean publish(String type, String payload) {
        return publish(new Message(type, serverId(), payload));
    }

    public boolean publish(Message message) {
        return member.publish(message);
    }

    /** Like {@code publish}, but only to the member {@code to}, which may be this one. */
    public boolean send(String to, String type, String payload) {
        return member.send(to, type, payload);
    }

    /** With a timeout of 5 s. */
    public CompletableFuture<String> request(String to, String type, String payload) {
        return request(to, type, payload, Member.TIMEOUT);
    }

    /**
     * The reply's payload, or a {@link CraftbusException}. {@code to} may be this member. Cancelling the future withdraws
     * the request.
     */
    public CompletableFuture<String> request(String to, String type, String payload, Duration timeout) {
        return member.request(to, type, payload, timeout);
    }

    /** With a timeout of 5 s. */
    public CompletableFuture<Replies> requestAll(String type, String payload) {
        return requestAll(type, payload, Member.TIMEOUT);
    }

    /** Asks every member with one message. Completes once all known members have answered or left, or at the timeout. */
    public CompletableFuture<Replies> requestAll(String type, String payload, Duration timeout) {
        return member.requestAll(type, payload, timeout);
    }

    /** Answers requests of one type, which can have one handler. */
    public Runnable respond(String type, RequestHandler handler) {
        Objects.requireNonNull(handler, "handler");
        return respondAsync(type, request -> CompletableFuture.completedFuture(handler.handle(request)));
    }

    /** Like {@code respond}, for an answer that comes from another thread. */
    public Runnable respondAsync(String type, AsyncRequestHandler handler) {
        return member.respond(type, handler::handle);
    }

    private static Builder builder(Settings settings, String channel) {
        return builder(settings.link(), channel, settings.serverId());
    }

    Member member() {
        return member;
    }
}
