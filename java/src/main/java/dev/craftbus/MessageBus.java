package dev.craftbus;

import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.logging.Logger;

/**
 * One member's view of one channel. It is safe from any thread, and only {@link #unregister} waits.
 *
 * <p>Handlers and listeners run one at a time, in order, on the bus's own thread or the {@linkplain Builder#executor
 * given executor}. Futures complete on other threads of the bus. Each method that adds a callback returns its undo.
 */
public final class MessageBus {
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
        private final RelayLink link;
        private final String channel;
        private final String serverId;
        private Logger logger = Logger.getLogger("craftbus");
        private Executor executor;
        private boolean track = true;

        private Builder(RelayLink link, String channel, String serverId) {
            this.link = Objects.requireNonNull(link, "link");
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

        /** Number messages and follow other members, so that a loss fires a gap. Default: true. */
        public Builder track(boolean track) {
            this.track = track;
            return this;
        }

        public MessageBus build() {
            return new MessageBus(this);
        }
    }

    private static final Duration TIMEOUT = Duration.ofSeconds(5);

    private final Member member;
    private final RelayLink link;
    private final Executor executor;
    private final boolean track;
    /** The latest, which may have ended. */
    private final AtomicReference<Registration> registration = new AtomicReference<>();

    /** @throws IllegalArgumentException for a blank server id, or a channel that is not {@code namespace:name} */
    public MessageBus(RelayLink link, String channel, String serverId) {
        this(builder(link, channel, serverId));
    }

    private MessageBus(Builder builder) {
        member = new Member(builder.channel, builder.serverId, new Log(builder.logger));
        link = builder.link;
        executor = builder.executor;
        track = builder.track;
    }

    public static Builder builder(RelayLink link, String channel, String serverId) {
        return new Builder(link, channel, serverId);
    }

    /**
     * Starts to connect, unless it already has. The future completes once subscribed, and waits through an outage. If
     * every relay refuses this member, that is logged, and the future fails with {@code REFUSED}.
     */
    public CompletableFuture<Void> register() {
        synchronized (registration) {
            if (active().isEmpty()) {
                registration.set(new Registration(link, member, track, executor));
                registration.get().start();
            }
            return registration.get().confirmed();
        }
    }

    /**
     * Lets request handlers reply and what was published leave, then closes the socket and ends the threads. It takes a
     * round trip or two, and at most 2 s.
     */
    public void unregister() {
        active().ifPresent(Registration::leave);
    }

    public String serverId() {
        return member.serverId;
    }

    /** Whether a connection could take a message now. */
    public boolean connected() {
        return active().filter(current -> current.link.connected()).isPresent();
    }

    /** The ids of the other tracked members, sorted. Empty without tracking. */
    public List<String> members() {
        return active().map(current -> current.tracker.members()).orElse(List.of());
    }

    public Runnable subscribe(String type, MessageHandler handler) {
        return member.handlers
                .computeIfAbsent(
                        Reserved.requireUserType(type), key -> new Listeners<>("Handler for " + key, member.log))
                .add(handler::handle);
    }

    /** Messages may have been lost, so re-read. */
    public Runnable onGap(Consumer<Gap> listener) {
        return member.gap.add(listener::accept);
    }

    /** Runs each time that a subscription is confirmed, the first included. */
    public Runnable onReady(Runnable listener) {
        Objects.requireNonNull(listener, "listener");
        return member.ready.add(nothing -> listener.run());
    }

    public Runnable onJoin(Consumer<String> listener) {
        return member.join.add(listener::accept);
    }

    public Runnable onLeave(Consumer<String> listener) {
        return member.leave.add(listener::accept);
    }

    /** Sends to every other member. True means that a connection took it, not that it arrived. Nothing is kept for later. */
    public boolean publish(String type, String payload) {
        return publish(new Message(type, member.serverId, payload));
    }

    public boolean publish(Message message) {
        Reserved.requireUserType(message.type());
        return attempt(message) == Attempt.SENT;
    }

    /** Like {@code publish}, but only the handlers of the member {@code to} run. Every member gets the bytes. */
    public boolean send(String to, String type, String payload) {
        var direct = new Addressed(requireOther(to), Reserved.requireUserType(type), "", "", payload);
        Registration speaker = speaker(type);
        return speaker != null && speaker.sender.send(Reserved.DIRECT, direct) == Attempt.SENT;
    }

    /** With a timeout of 5 s. */
    public CompletableFuture<String> request(String to, String type, String payload) {
        return request(to, type, payload, TIMEOUT);
    }

    /** The reply's payload, or a {@link CraftbusException}. */
    public CompletableFuture<String> request(String to, String type, String payload, Duration timeout) {
        long ms = requireMillis(timeout);
        return ask(requireOther(to), type, payload, (speaker, question) -> speaker.asking.ask(to, question, ms));
    }

    /** With a timeout of 5 s. */
    public CompletableFuture<Replies> requestAll(String type, String payload) {
        return requestAll(type, payload, TIMEOUT);
    }

    /** Asks every member with one message. Completes once all known members have answered, or at the timeout. */
    public CompletableFuture<Replies> requestAll(String type, String payload, Duration timeout) {
        long ms = requireMillis(timeout);
        return ask(
                Addressed.EVERYONE,
                type,
                payload,
                (speaker, question) -> speaker.asking.askAll(speaker.tracker.members(), question, ms));
    }

    /** Answers requests of one type, which can have one handler. */
    public Runnable respond(String type, RequestHandler handler) {
        Objects.requireNonNull(handler, "handler");
        return respondAsync(type, request -> CompletableFuture.completedFuture(handler.handle(request)));
    }

    /** Like {@code respond}, for an answer that comes from another thread. */
    public Runnable respondAsync(String type, AsyncRequestHandler handler) {
        AsyncRequestHandler entry = handler::handle;
        if (member.responders.putIfAbsent(Reserved.requireUserType(type), entry) != null) {
            throw new IllegalArgumentException("Requests of type " + type + " already have a handler");
        }
        Runnable changed = () -> active().ifPresent(current -> current.link.requestTypesChanged());
        changed.run();
        return () -> {
            if (member.responders.remove(type, entry)) changed.run();
        };
    }

    Attempt attempt(Message message) {
        Registration speaker = speaker(message.type());
        return speaker == null ? Attempt.UNSENT : speaker.sender.send(message);
    }

    Member member() {
        return member;
    }

    private Optional<Registration> active() {
        return Optional.ofNullable(registration.get()).filter(Registration::active);
    }

    /** During {@code unregister()}, the request handlers that are finishing may still publish and ask. */
    private Registration speaker(String type) {
        Registration latest = registration.get();
        if (latest != null && (latest.active() || latest.answering.busy())) return latest;
        member.log.warn("publish was called before register(); dropping " + type);
        return null;
    }

    private <T> CompletableFuture<T> ask(
            String to, String type, String payload, BiFunction<Registration, Message, CompletableFuture<T>> exchange) {
        var question = new Message(Reserved.requireUserType(type), member.serverId, payload);
        Registration speaker = speaker(type);
        if (speaker != null) return exchange.apply(speaker, question);
        return CompletableFuture.failedFuture(Asking.notSent(to, question, "the bus is not registered"));
    }

    private String requireOther(String to) {
        if (member.serverId.equals(to)) throw new IllegalArgumentException("A member cannot send to itself");
        return Member.requireId("The receiver's id", to);
    }

    private static long requireMillis(Duration timeout) {
        if (timeout.toMillis() < 1) throw new IllegalArgumentException("The timeout must be at least 1 ms");
        return timeout.toMillis();
    }
}
