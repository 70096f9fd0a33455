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
import java.util.function.LongSupplier;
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
        private LongSupplier clock = System::nanoTime;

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
            return new MessageBus(this);
        }
    }

    static final Duration TIMEOUT = Duration.ofSeconds(5);

    final boolean track;
    private final Member member;
    private final RelayLink link;
    private final Executor executor;
    /** The latest, which may have ended. */
    private final AtomicReference<Registration> registration = new AtomicReference<>();

    /** @throws IllegalArgumentException for a blank server id, or a channel that is not {@code namespace:name} */
    public MessageBus(RelayLink link, String channel, String serverId) {
        this(builder(link, channel, serverId));
    }

    private MessageBus(Builder builder) {
        member = new Member(builder.channel, builder.serverId, new Log(builder.logger), builder.clock);
        link = builder.link;
        executor = builder.executor;
        track = builder.track;
    }

    public static Builder builder(RelayLink link, String channel, String serverId) {
        return new Builder(link, channel, serverId);
    }

    /**
     * Takes {@code url}, {@code token}, {@code server-id} and {@code ca-file} from {@code craftbus.properties} in the
     * server's folder. {@code CRAFTBUS_URL}, {@code CRAFTBUS_TOKEN} and {@code CRAFTBUS_SERVER_ID} override it.
     *
     * @throws IllegalStateException if a setting is missing or wrong. The message names the file and the key
     */
    public static Builder configured(String channel) {
        var settings = new Settings(Settings.FILE, System.getenv());
        return builder(settings.link, channel, settings.serverId);
    }

    /**
     * Starts to connect, unless it already has. The future completes once subscribed, and waits through an outage. If
     * every relay refuses this member, that is logged, and the future fails with {@code REFUSED}. The bus then goes on
     * trying slowly until {@link #unregister}, and {@link #onReady} tells when it is let in.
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
     * Lets request handlers reply and what was published leave, then closes the socket and ends the threads. It usually
     * takes a few round trips. It gives up on held messages once the relay has confirmed none for 5 s.
     */
    public void unregister() {
        active().ifPresent(Registration::leave);
    }

    public String serverId() {
        return member.serverId;
    }

    /** Whether the link is up. While it is down, messages are held. */
    public boolean connected() {
        return active().filter(current -> current.link.connected()).isPresent();
    }

    /** The ids of the other tracked members, sorted. Empty without tracking. */
    public List<String> members() {
        return active().map(current -> current.link.members.names()).orElse(List.of());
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

    /** Runs each time that the link comes up, the first included. Only a gap says that something was missed. */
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

    /**
     * Sends to every other member. True means that it is on its way, or is held until the link is back: for up to 60 s,
     * and up to 16 MiB.
     */
    public boolean publish(String type, String payload) {
        return publish(new Message(type, member.serverId, payload));
    }

    public boolean publish(Message message) {
        Reserved.requireUserType(message.type());
        member.arrived.tell(message);
        Registration speaker = speaker(message.type());
        return speaker != null && speaker.link.sender.publish(message);
    }

    /** Like {@code publish}, but only to the member {@code to}. */
    public boolean send(String to, String type, String payload) {
        return sendTo(member.requireOther(to), type, payload);
    }

    /** With a timeout of 5 s. */
    public CompletableFuture<String> request(String to, String type, String payload) {
        return request(to, type, payload, TIMEOUT);
    }

    /** The reply's payload, or a {@link CraftbusException}. Cancelling the future withdraws the request. */
    public CompletableFuture<String> request(String to, String type, String payload, Duration timeout) {
        return requestFrom(member.requireOther(to), type, payload, timeout);
    }

    /** With a timeout of 5 s. */
    public CompletableFuture<Replies> requestAll(String type, String payload) {
        return requestAll(type, payload, TIMEOUT);
    }

    /** Asks every member with one message. Completes once all known members have answered or left, or at the timeout. */
    public CompletableFuture<Replies> requestAll(String type, String payload, Duration timeout) {
        long ms = Deadline.requireMillis(timeout);
        return ask(
                Addressed.EVERYONE,
                type,
                payload,
                (speaker, question) -> speaker.asking.askAll(speaker.link.members.names(), question, ms));
    }

    /** Answers requests of one type, which can have one handler. */
    public Runnable respond(String type, RequestHandler handler) {
        Objects.requireNonNull(handler, "handler");
        return respondAsync(type, request -> CompletableFuture.completedFuture(handler.handle(request)));
    }

    /** Like {@code respond}, for an answer that comes from another thread. */
    public Runnable respondAsync(String type, AsyncRequestHandler handler) {
        return addResponder(type, handler::handle);
    }

    /** Like {@code respondAsync}, but the handler runs on the link's thread, and so must not wait. */
    Runnable respondAtOnce(String type, Answering.AtOnce handler) {
        return addResponder(type, handler);
    }

    private Runnable addResponder(String type, AsyncRequestHandler entry) {
        if (member.responders.putIfAbsent(Reserved.requireUserType(type), entry) != null) {
            throw new IllegalArgumentException("Requests of type " + type + " already have a handler");
        }
        Runnable changed = () -> active().ifPresent(current -> current.link.requestTypesChanged());
        changed.run();
        return () -> {
            if (member.responders.remove(type, entry)) changed.run();
        };
    }

    /** Like {@code send}, but {@code to} may be this member. */
    boolean sendTo(String to, String type, String payload) {
        Registration speaker = speaker(Reserved.requireUserType(type));
        return speaker != null && speaker.send(to, type, payload);
    }

    /** Like {@code request}, but {@code to} may be this member. */
    CompletableFuture<String> requestFrom(String to, String type, String payload, Duration timeout) {
        long ms = Deadline.requireMillis(timeout);
        return ask(to, type, payload, (speaker, question) -> speaker.asking.ask(to, question, ms));
    }

    Attempt attempt(Message message) {
        Registration speaker = speaker(message.type());
        return speaker == null ? Attempt.UNSENT : speaker.link.sender.send(message);
    }

    Writes.Write beginWrite(Message announcement) {
        return active().map(current -> current.link.writes.begin(announcement))
                .orElseGet(() -> new Writes.Write(() -> {}, () -> attempt(announcement)));
    }

    /** For how many nanoseconds messages of this type may have gone unheard. It takes no lock. */
    long deafFor(String type, long now) {
        Registration latest = registration.get();
        boolean listens = latest != null && latest.active() && !latest.link.sender.publishOnly();
        return listens ? latest.link.hearing.deafFor(type, now) : Hearing.ALWAYS;
    }

    Member member() {
        return member;
    }

    Optional<Registration> active() {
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
        return Asking.notSent(to, question, "the bus is not registered");
    }
}
