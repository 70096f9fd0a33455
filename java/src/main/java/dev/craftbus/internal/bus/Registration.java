package dev.craftbus.internal.bus;

import dev.craftbus.CraftbusException;
import dev.craftbus.Gap;
import dev.craftbus.Message;
import dev.craftbus.Replies;
import dev.craftbus.internal.base.Deadline;
import dev.craftbus.internal.base.GivenExecutor;
import dev.craftbus.internal.base.Lane;
import dev.craftbus.internal.base.Listeners;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.link.Attempt;
import dev.craftbus.internal.link.Identity;
import dev.craftbus.internal.link.Link;
import dev.craftbus.internal.link.Members;
import dev.craftbus.internal.link.Sender;
import dev.craftbus.internal.link.Writes;
import dev.craftbus.internal.socket.Transport;
import dev.craftbus.internal.wire.Addressed;
import dev.craftbus.internal.wire.Reserved;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;

/** A bus's time on the link, from {@code register()} to its last reply: which message goes to which handler. */
final class Registration implements Link.Events {
    private static final long SUM_UP_MS = 10_000;
    /** For request handlers to reply. It is short, as they may need the very thread that is waiting for them. */
    private static final long ANSWER_MS = 1200;
    /** For other handlers and callbacks to return, before they are interrupted. */
    private static final long RETURN_MS = 1800;
    /** For all of leaving, if the bus never linked. Its reader may be in the look-up of a host, which nothing can end. */
    private static final long UNLINKED_MS = 1600;

    /** {@code LEAVING} still takes the requests that were on their way. {@code FINISHING} takes only replies. */
    private enum State {
        ACTIVE,
        LEAVING,
        FINISHING
    }

    private final String channel;
    private final String serverId;
    private final Handlers handlers;
    private final Workers workers;
    private final Log log;
    private final Lane lane;
    private final Link link;
    private final Sender sender;
    private final Asking asking;
    private final Answering answering;
    private final AtomicReference<State> state = new AtomicReference<>(State.ACTIVE);
    /** A refusal fails it, and a later {@code register()} gets a new one. It is replaced under the link's lock. */
    private volatile CompletableFuture<Void> confirmed = new CompletableFuture<>();

    private volatile boolean hasLinked;

    /** Without an {@code executor}, handlers run on a thread of the workers. */
    Registration(
            Transport transport, Identity identity, Handlers handlers, Executor executor, Workers workers, Log log) {
        this.handlers = handlers;
        this.workers = workers;
        this.log = log;
        channel = identity.channel();
        serverId = identity.serverId();
        lane = new Lane(
                executor == null
                        ? workers.thread("handlers")
                        : new GivenExecutor(executor, GivenExecutor.IfLate.ASK_AGAIN, workers, log),
                this::overflowed);
        link = new Link(transport, identity, workers, this, log);
        sender = link.sender();
        asking = new Asking(link, sender, workers, this::answer);
        answering = new Answering(serverId, sender, lane, asking, log);
    }

    void start() {
        workers.every(SUM_UP_MS, log::sumUp);
        link.dial();
    }

    /** After a refusal, it asks again at once. */
    CompletableFuture<Void> confirmed() {
        synchronized (link) {
            if (confirmed.isCompletedExceptionally() && active()) {
                confirmed = new CompletableFuture<>();
                link.dial();
            }
            return workers.forUser(confirmed);
        }
    }

    boolean active() {
        return state.get() == State.ACTIVE;
    }

    /** During {@code unregister()}, the request handlers that are finishing may still publish and ask. */
    boolean maySpeak() {
        return active() || answering.busy();
    }

    boolean connected() {
        return link.connected();
    }

    List<String> members() {
        return link.members();
    }

    long deafFor(String type, long now) {
        return link.deafFor(type, now);
    }

    void requestTypesChanged() {
        link.requestTypesChanged();
    }

    boolean publish(Message message) {
        return sender.publish(message);
    }

    Attempt attempt(Message message) {
        return sender.send(message);
    }

    Writes.Write beginWrite(Message announcement) {
        return link.beginWrite(announcement);
    }

    CompletableFuture<String> ask(String to, Message question, long timeoutMs) {
        return asking.ask(to, question, timeoutMs);
    }

    CompletableFuture<Replies> askAll(Message question, long timeoutMs) {
        return asking.askAll(members(), question, timeoutMs);
    }

    /** {@code to} may be this member. */
    boolean send(String to, String type, String payload) {
        if (!isOwn(to)) {
            String direct = new Addressed(to, type, "", "", payload).pack(null);
            return sender.publish(new Message(Reserved.DIRECT, serverId, direct));
        }
        Message message = new Message(type, to, payload);
        arrive(message);
        return !handlers.hasSubscribers(type) || handle(List.of(message));
    }

    /** Runs the listeners where the handlers run. */
    <T> void emit(Listeners<T> listeners, T value) {
        lane.offer(whileActive(listeners, value), 0);
    }

    /** Waits for as long as the relay makes progress. */
    void leave() {
        leave(Deadline.NEVER, link::patience);
    }

    /** Waits until the limit, with or without progress. */
    void leave(Deadline limit) {
        leave(limit, () -> limit);
    }

    /** Stops with no goodbye and no wait. What it has published so far still leaves. */
    void die() {
        if (!state.compareAndSet(State.ACTIVE, State.FINISHING)) return;
        failRegister();
        link.ping();
        link.stop("The member was killed");
        asking.close();
        end();
    }

    @Override
    public Collection<String> requestTypes() {
        return active() ? handlers.requestTypes() : List.of();
    }

    @Override
    public void subscribed() {
        // What was read before the bus could hear is as suspect as what was held through a gap.
        if (!hasLinked) handlers.tellWatchers(watcher -> watcher.doubted(""));
        hasLinked = true;
        handlers.tellWatchers(Watcher::linked);
        emit(handlers.ready, null);
        if (!confirmed.complete(null)) confirmed = CompletableFuture.completedFuture(null);
    }

    @Override
    public void refused(CraftbusException why) {
        confirmed.completeExceptionally(why);
    }

    @Override
    public void messages(List<Message> messages) {
        var burst = new ArrayList<Message>(messages.size());
        for (Message message : messages) {
            if (message == null) discard();
            else if (Reserved.isReserved(message.type())) {
                handle(List.copyOf(burst));
                burst.clear();
                receiveReserved(message);
            } else if (arrive(message)) burst.add(message);
        }
        handle(burst);
    }

    @Override
    public void gap(Gap gap, boolean doubted) {
        if (!doubted) handlers.tellWatchers(watcher -> watcher.doubted(gap.type()));
        if (isOwn(gap.origin())) return;
        lane.offer(
                whileActive(handlers.gap, gap),
                gap.origin().length() + gap.type().length());
    }

    @Override
    public void joined(String serverId) {
        handlers.tellWatchers(watcher -> watcher.joined(serverId));
        emit(handlers.join, serverId);
    }

    @Override
    public void left(String serverId, Members.Leaving how) {
        if (how == Members.Leaving.GONE) asking.left(serverId);
        handlers.tellWatchers(watcher -> watcher.left(serverId));
        emit(handlers.leave, serverId);
    }

    private void leave(Deadline limit, Supplier<Deadline> patience) {
        if (!state.compareAndSet(State.ACTIVE, State.LEAVING)) return;
        Deadline answered = limit.orIn(ANSWER_MS);
        Deadline unlinked = limit.orIn(UNLINKED_MS);
        failRegister();
        answered.await(link.leaving());
        state.set(State.FINISHING);
        answering.finish(answered);
        asking.close();
        link.close(patience);
        end();
        workers.join(hasLinked ? limit.orIn(RETURN_MS) : unlinked);
    }

    private void failRegister() {
        synchronized (link) {
            confirmed.completeExceptionally(new CraftbusException(
                    CraftbusException.Code.CLOSED, "The bus was unregistered while it connected"));
        }
    }

    private void end() {
        workers.stop();
        log.sumUp();
    }

    private void receiveReserved(Message message) {
        switch (message.type()) {
            case Reserved.GAP -> gap(new Gap(Gap.Reason.ANNOUNCED, message.origin(), message.payload()), false);
            case Reserved.DOUBT -> handlers.tellWatchers(watcher -> watcher.doubted(message.payload()));
            case Reserved.DIRECT, Reserved.REQUEST, Reserved.REPLY -> {
                if (isOwn(message.origin())) return;
                Addressed.unpack(message.payload()).ifPresentOrElse(inner -> dispatch(message, inner), this::discard);
            }
            default -> {
                // A later release may reserve more types, and no handler can have subscribed to one.
            }
        }
    }

    /** Handlers ignore their own id, as StoneLib's do. Caches do not, since another worker may share it. */
    private boolean isOwn(String origin) {
        return origin.equals(serverId);
    }

    private void dispatch(Message outer, Addressed inner) {
        boolean isRequest = outer.type().equals(Reserved.REQUEST);
        if (!inner.to().equals(serverId) && !(isRequest && inner.to().equals(Addressed.EVERYONE))) return;
        var message = new Message(inner.type(), outer.origin(), inner.payload());
        if (outer.type().equals(Reserved.REPLY)) asking.settle(outer.origin(), inner);
        else if (isRequest && state.get() != State.FINISHING) answer(message, inner.id());
        else if (!isRequest && arrive(message)) handle(List.of(message));
    }

    /** Tells the watchers, and says whether the message is for the handlers too. */
    private boolean arrive(Message message) {
        handlers.tellWatchers(watcher -> watcher.arrived(message));
        return !isOwn(message.origin()) && handlers.hasSubscribers(message.type());
    }

    /** False if the handlers are too far behind. */
    private boolean handle(List<Message> burst) {
        int chars = 0;
        for (Message message : burst)
            chars += message.origin().length() + message.payload().length();
        return lane.offerAll(burst, this::runSubscribers, chars);
    }

    private void runSubscribers(Message message) {
        if (active()) handlers.runSubscribers(message);
    }

    private void answer(Message request, String id) {
        answering.answer(request, id, handlers.responderOf(request.type()));
    }

    private void overflowed() {
        log.warnQuietly("overflow", "The handlers fell too far behind, so messages were dropped and a gap follows");
        whileActive(handlers.gap, new Gap(Gap.Reason.OVERFLOW, "", "")).run();
    }

    private void discard() {
        log.warn("Discarded a malformed message on " + channel);
    }

    private <T> Runnable whileActive(Listeners<T> listeners, T value) {
        return () -> {
            if (active()) listeners.run(value);
        };
    }
}
