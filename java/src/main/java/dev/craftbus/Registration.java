package dev.craftbus;

import java.nio.ByteBuffer;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicReference;
import java.util.logging.Level;

/** A bus's time on the link, from {@code register()} to its last reply: which message goes to which handler. */
final class Registration implements Redialler.Events, Tracker.Events {
    private static final long CHECK_MS = 500;
    private static final long SUM_UP_MS = 10_000;
    private static final long ROLL_CALL_PAUSE_MS = 1000;
    /** From the start of leaving: until requests are answered, until all has left, and until handlers are interrupted. */
    private static final long ANSWERED_MS = 1200, FLUSHED_MS = 1700, ENDED_MS = 1800;

    /** {@code LEAVING} still takes the requests that were on their way. {@code FINISHING} takes only replies. */
    private enum State {
        ACTIVE,
        LEAVING,
        FINISHING,
        ENDED
    }

    final Redialler link;
    final Sender sender;
    final Asking asking;
    final Answering answering;
    final Tracker tracker;
    private final Member member;
    private final boolean tracked;
    private final Threads threads;
    private final Lane lane;
    private final BatchReader reader = new BatchReader();
    private final CompletableFuture<Void> confirmed = new CompletableFuture<>();
    private final long startedNanos = System.nanoTime();
    private final AtomicReference<State> state = new AtomicReference<>(State.ACTIVE);
    private volatile long lastRollCall = -ROLL_CALL_PAUSE_MS;

    Registration(RelayLink relays, Member member, boolean tracked, Executor executor) {
        this.member = member;
        this.tracked = tracked;
        threads = new Threads(member.serverId, member.log);
        lane = new Lane(threads, executor, member.log, whileActive(member.gap, new Gap(Gap.Reason.OVERFLOW, "", "")));
        link = new Redialler(relays, member, tracked, threads, this);
        sender = new Sender(member, tracked, link);
        asking = new Asking(sender, threads);
        answering = new Answering(member, sender, lane);
        tracker = new Tracker(member.serverId, sender.run, sender::sharesId, this);
    }

    void start() {
        threads.onLink(() -> {
            threads.every(CHECK_MS, () -> tracker.check(now()));
            threads.every(CHECK_MS, lane::checkExecutor);
            threads.every(ThreadLocalRandom.current().nextLong(4600, 5000), sender::heartbeat);
            threads.every(SUM_UP_MS, member.log::sumUp);
            link.dial();
        });
    }

    CompletableFuture<Void> confirmed() {
        return threads.forUser(confirmed);
    }

    boolean active() {
        return state.get() == State.ACTIVE;
    }

    void leave() {
        if (!state.compareAndSet(State.ACTIVE, State.LEAVING)) return;
        Deadline answered = Deadline.in(ANSWERED_MS), flushed = Deadline.in(FLUSHED_MS), ended = Deadline.in(ENDED_MS);
        confirmed.completeExceptionally(
                new CraftbusException(CraftbusException.Code.CLOSED, "The bus was unregistered while it connected"));
        link.tell("leaving", answered);
        state.set(State.FINISHING);
        answering.finish(answered);
        sender.goodbye();
        if (!link.tell("unsubscribe", flushed))
            member.log.warn("The last messages to " + link.relay() + " may be lost: it did not confirm them");
        end();
        link.join(ended);
        threads.join(ended);
    }

    private void end() {
        state.set(State.ENDED);
        link.close();
        asking.close();
        threads.stop();
        member.log.sumUp();
    }

    @Override
    public void connected() {
        sender.heartbeat();
        // What was read before the bus could hear is as suspect as what was held through a gap.
        member.doubted.run("");
        emit(member.ready, null);
        if (!confirmed.complete(null)) gap(new Gap(Gap.Reason.RECONNECTED, "", ""));
    }

    @Override
    public void disconnected() {
        tracker.loseRoster(now());
    }

    @Override
    public void refused(CraftbusException why) {
        // A plugin seldom looks at the future.
        member.log.at(Level.SEVERE, "Gave up on " + link.relay() + ": " + why.getMessage());
        state.set(State.ENDED);
        confirmed.completeExceptionally(why);
        end();
    }

    @Override
    public void roster(Roster roster) {
        if (tracked) tracker.hearRoster(roster, now());
    }

    @Override
    public void messages(ByteBuffer batch) {
        long now = now();
        lane.gathering(() -> reader.readAll(batch, member.channel, (message, trailer) -> hear(message, trailer, now)));
    }

    private void hear(Message message, Trailer trailer, long now) {
        if (message == null) {
            discard();
            return;
        }
        if (tracked && trailer != null && !tracker.hear(message, trailer, now)) return;
        if (message.origin().equals(member.serverId)) return;
        switch (message.type()) {
            case Reserved.ROLL_CALL -> answerRollCall();
            case Reserved.GAP -> gap(new Gap(Gap.Reason.ANNOUNCED, message.origin(), message.payload()));
            case Reserved.DIRECT, Reserved.REQUEST, Reserved.REPLY ->
                Addressed.unpack(message.payload()).ifPresentOrElse(inner -> dispatch(message, inner), this::discard);
            default -> deliver(message);
        }
    }

    @Override
    public void gap(Gap gap) {
        member.doubted.run(gap.type());
        lane.offer(
                whileActive(member.gap, gap), gap.origin().length() + gap.type().length());
    }

    @Override
    public void join(String serverId) {
        emit(member.join, serverId);
    }

    @Override
    public void leave(String serverId) {
        emit(member.leave, serverId);
    }

    @Override
    public void duplicate(String serverId) {
        member.log.warn("Two live members share the server id " + serverId + " on " + member.channel
                + ", and ignore each other. Give each its own");
    }

    private void dispatch(Message outer, Addressed inner) {
        boolean isRequest = outer.type().equals(Reserved.REQUEST);
        if (!inner.to().equals(member.serverId) && !(isRequest && inner.to().equals(Addressed.EVERYONE))) return;
        var message = new Message(inner.type(), outer.origin(), inner.payload());
        if (outer.type().equals(Reserved.REPLY)) asking.settle(outer.origin(), inner);
        else if (!isRequest) deliver(message);
        else if (state.get().compareTo(State.FINISHING) < 0) answering.answer(message, inner.id());
    }

    private void deliver(Message message) {
        member.arrived.run(message);
        Listeners<Message> handlers = member.handlers.get(message.type());
        if (handlers != null)
            lane.offer(
                    whileActive(handlers, message),
                    message.origin().length() + message.payload().length());
    }

    private void answerRollCall() {
        if (now() - lastRollCall < ROLL_CALL_PAUSE_MS) return;
        lastRollCall = now();
        sender.heartbeat();
    }

    private void discard() {
        member.log.warn("Discarded a malformed message on " + member.channel);
    }

    private <T> void emit(Listeners<T> listeners, T value) {
        lane.offer(whileActive(listeners, value), 0);
    }

    private <T> Runnable whileActive(Listeners<T> listeners, T value) {
        return () -> {
            if (active()) listeners.run(value);
        };
    }

    private long now() {
        return (System.nanoTime() - startedNanos) / 1_000_000;
    }
}
