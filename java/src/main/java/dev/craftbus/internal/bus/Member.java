package dev.craftbus.internal.bus;

import dev.craftbus.Message;
import dev.craftbus.MessageBus;
import dev.craftbus.Replies;
import dev.craftbus.internal.base.Deadline;
import dev.craftbus.internal.base.Listeners;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Observer;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.link.Attempt;
import dev.craftbus.internal.link.Hearing;
import dev.craftbus.internal.link.Identity;
import dev.craftbus.internal.link.Writes;
import dev.craftbus.internal.socket.Transport;
import dev.craftbus.internal.wire.Addressed;
import dev.craftbus.internal.wire.Reserved;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.LongSupplier;
import java.util.logging.Logger;

/** A bus over all its registrations, as {@link MessageBus}, caches, directories and leases use it. */
public final class Member {
    /** For a request whose caller gives none. */
    public static final Duration TIMEOUT = Duration.ofSeconds(5);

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
    public Member(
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

    public String serverId() {
        return serverId;
    }

    public boolean isTracked() {
        return identity.isTracked();
    }

    public LongSupplier clock() {
        return identity.clock();
    }

    public Log log() {
        return log;
    }

    public Handlers handlers() {
        return handlers;
    }

    /** New ones, which the caller must stop. */
    public Workers workers(String role) {
        return new Workers(serverId + "-" + role, log, observer);
    }

    /** Returns the undo. */
    public Runnable watch(Watcher watcher) {
        return handlers.watch(watcher);
    }

    public synchronized CompletableFuture<Void> register() {
        if (!isRegistered()) {
            latest = new Registration(transport, identity, handlers, executor, workers("bus"), log);
            latest.start();
        }
        return latest.confirmed();
    }

    public void unregister() {
        active().ifPresent(Registration::leave);
    }

    public void unregister(Deadline limit) {
        active().ifPresent(current -> current.leave(limit));
    }

    /** Stops as a crash would. */
    public void die() {
        active().ifPresent(Registration::die);
    }

    public boolean isRegistered() {
        return active().isPresent();
    }

    public boolean connected() {
        return active().filter(Registration::connected).isPresent();
    }

    public List<String> members() {
        return active().map(Registration::members).orElse(List.of());
    }

    /** For how many nanoseconds messages of this type may have gone unheard. It takes no lock. */
    public long deafFor(String type, long now) {
        return active().map(current -> current.deafFor(type, now)).orElse(Hearing.ALWAYS);
    }

    public boolean publish(Message message) {
        Reserved.requireUserType(message.type());
        handlers.tellWatchers(watcher -> watcher.arrived(message));
        Registration speaker = speaker(message.type());
        return speaker != null && speaker.publish(message);
    }

    public boolean send(String to, String type, String payload) {
        Identity.requireId("The receiver's id", to);
        Registration speaker = speaker(Reserved.requireUserType(type));
        return speaker != null && speaker.send(to, type, payload);
    }

    public CompletableFuture<String> request(String to, String type, String payload, Duration timeout) {
        Identity.requireId("The receiver's id", to);
        long ms = requireMillis(timeout);
        return ask(to, type, payload, (speaker, question) -> speaker.ask(to, question, ms));
    }

    public CompletableFuture<Replies> requestAll(String type, String payload, Duration timeout) {
        long ms = requireMillis(timeout);
        // With nobody to answer, there is nothing to wait for.
        long waitMs = transport.hasOthers() ? ms : 0;
        return ask(Addressed.EVERYONE, type, payload, (speaker, question) -> speaker.askAll(question, waitMs));
    }

    /** Returns the undo. */
    public Runnable respond(String type, MessageBus.AsyncRequestHandler handler) {
        return handlers.respond(type, handler, () -> active().ifPresent(Registration::requestTypesChanged));
    }

    /** Runs the listeners where the handlers run, if the bus is registered. */
    public <T> void emit(Listeners<T> listeners, T value) {
        active().ifPresent(current -> current.emit(listeners, value));
    }

    public void tellWatchers(Consumer<Watcher> event) {
        handlers.tellWatchers(event);
    }

    /** For a message that the caller tries again if it is unsent, so that is no gap. */
    public Attempt attempt(Message message) {
        Registration speaker = speaker(message.type());
        return speaker == null ? Attempt.UNSENT : speaker.attempt(message);
    }

    public Writes.Write beginWrite(Message announcement) {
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
