package dev.craftbus;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.LongSupplier;
import java.util.logging.Logger;

/** A bus over all its registrations, as {@link MessageBus}, caches, directories and leases use it. */
final class Member {
    /** For a request whose caller gives none. */
    static final Duration TIMEOUT = Duration.ofSeconds(5);

    private final Transport transport;
    private final Identity identity;
    private final String serverId;
    private final Executor executor;
    private final Observer observer;
    private final Log log;
    private final Handlers handlers;
    /** Null before the first. It may have ended. */
    private volatile Registration latest;

    /** Without an {@code executor}, handlers run on a thread of the bus. */
    Member(
            Transport transport,
            Identity identity,
            Executor executor,
            Logger logger,
            Function<Member, Observer> observe) {
        this.transport = transport;
        this.identity = identity;
        this.executor = executor;
        serverId = identity.serverId();
        observer = observe.apply(this);
        log = new Log(logger, observer);
        handlers = new Handlers(log);
    }

    String serverId() {
        return serverId;
    }

    boolean isTracked() {
        return identity.isTracked();
    }

    LongSupplier clock() {
        return identity.clock();
    }

    Log log() {
        return log;
    }

    Handlers handlers() {
        return handlers;
    }

    /** New ones, which the caller must stop. */
    Workers workers(String role) {
        return new Workers(serverId + "-" + role, log, observer);
    }

    /** Returns the undo. */
    Runnable watch(Watcher watcher) {
        handlers.watchers.add(watcher);
        return () -> handlers.watchers.remove(watcher);
    }

    synchronized CompletableFuture<Void> register() {
        if (!isRegistered()) {
            latest = new Registration(transport, identity, handlers, executor, workers("bus"), log);
            latest.start();
        }
        return latest.confirmed();
    }

    void unregister() {
        active().ifPresent(Registration::leave);
    }

    void unregister(Deadline limit) {
        active().ifPresent(current -> current.leave(limit));
    }

    /** Stops as a crash would. */
    void die() {
        active().ifPresent(Registration::die);
    }

    boolean isRegistered() {
        return active().isPresent();
    }

    boolean connected() {
        return active().filter(Registration::connected).isPresent();
    }

    List<String> members() {
        return active().map(Registration::members).orElse(List.of());
    }

    /** For how many nanoseconds messages of this type may have gone unheard. It takes no lock. */
    long deafFor(String type, long now) {
        return active().map(current -> current.deafFor(type, now)).orElse(Hearing.ALWAYS);
    }

    boolean publish(Message message) {
        Reserved.requireUserType(message.type());
        handlers.arrived(message);
        Registration speaker = speaker(message.type());
        return speaker != null && speaker.publish(message);
    }

    boolean send(String to, String type, String payload) {
        Identity.requireId("The receiver's id", to);
        Registration speaker = speaker(Reserved.requireUserType(type));
        return speaker != null && speaker.send(to, type, payload);
    }

    CompletableFuture<String> request(String to, String type, String payload, Duration timeout) {
        Identity.requireId("The receiver's id", to);
        long ms = requireMillis(timeout);
        return ask(to, type, payload, (speaker, question) -> speaker.ask(to, question, ms));
    }

    CompletableFuture<Replies> requestAll(String type, String payload, Duration timeout) {
        long ms = requireMillis(timeout);
        // With nobody to answer, there is nothing to wait for.
        long waitMs = transport.hasOthers() ? ms : 0;
        return ask(Addressed.EVERYONE, type, payload, (speaker, question) -> speaker.askAll(question, waitMs));
    }

    /** Returns the undo. */
    Runnable respond(String type, MessageBus.AsyncRequestHandler handler) {
        if (handlers.responders.putIfAbsent(Reserved.requireUserType(type), handler) != null)
            throw new IllegalArgumentException("Requests of type " + type + " already have a handler");
        active().ifPresent(Registration::requestTypesChanged);
        return () -> {
            if (handlers.responders.remove(type, handler)) active().ifPresent(Registration::requestTypesChanged);
        };
    }

    /** Runs the listeners where the handlers run, if the bus is registered. */
    <T> void emit(Listeners<T> listeners, T value) {
        active().ifPresent(current -> current.emit(listeners, value));
    }

    /** Tells this member's own caches of a change, or of a gap in one type. */
    void tellWatchers(Message announcement) {
        if (announcement.type().equals(Reserved.GAP)) handlers.doubted(announcement.payload());
        else handlers.arrived(announcement);
    }

    /** For a message that the caller tries again if it is unsent, so that is no gap. */
    Attempt attempt(Message message) {
        Registration speaker = speaker(message.type());
        return speaker == null ? Attempt.UNSENT : speaker.attempt(message);
    }

    Writes.Write beginWrite(Message announcement) {
        return active().map(current -> current.beginWrite(announcement))
                .orElseGet(() -> new Writes.Write(() -> {}, () -> attempt(announcement)));
    }

    private Optional<Registration> active() {
        return Optional.ofNullable(latest).filter(Registration::active);
    }

    private Registration speaker(String type) {
        Registration current = latest;
        if (current != null && current.maySpeak()) return current;
        log.warn("publish was called before register(); dropping " + type);
        return null;
    }

    private <T> CompletableFuture<T> ask(
            String to, String type, String payload, BiFunction<Registration, Message, CompletableFuture<T>> exchange) {
        var question = new Message(Reserved.requireUserType(type), serverId, payload);
        Registration speaker = speaker(type);
        if (speaker != null) return exchange.apply(speaker, question);
        return Asking.notSent(to, question, "the bus is not registered");
    }

    private static long requireMillis(Duration timeout) {
        if (timeout.toMillis() < 1) throw new IllegalArgumentException("The timeout must be at least 1 ms");
        return timeout.toMillis();
    }
}
