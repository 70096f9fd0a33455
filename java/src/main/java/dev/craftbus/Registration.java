package dev.craftbus;

import java.util.Collection;
import java.util.List;
import java.util.TreeSet;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicReference;

/** A bus's time on the link, from {@code register()} to its last reply: which message goes to which handler. */
final class Registration implements Link.Events {
    private static final long CHECK_MS = 500;
    private static final long SUM_UP_MS = 10_000;
    /** For request handlers to reply. It is short, as they may need the very thread that is waiting for them. */
    private static final long ANSWER_MS = 1200;
    /** Leaving gives up on a relay that has confirmed nothing for this long, less the time taken by the handlers. */
    private static final long PATIENCE_MS = 5000;
    /** For other handlers and callbacks to return, before they are interrupted. */
    private static final long RETURN_MS = 1800;

    /** {@code LEAVING} still takes the requests that were on their way. {@code FINISHING} takes only replies. */
    private enum State {
        ACTIVE,
        LEAVING,
        FINISHING
    }

    final Link link;
    final Asking asking;
    final Answering answering;
    private final Member member;
    private final Threads threads;
    private final Lane lane;
    private final AtomicReference<State> state = new AtomicReference<>(State.ACTIVE);
    /** A refusal fails it, and a later {@code register()} gets a new one. It is replaced under the link's lock. */
    private volatile CompletableFuture<Void> confirmed = new CompletableFuture<>();

    private boolean hasLinked;

    Registration(RelayLink relays, Member member, boolean track, Executor executor) {
        this.member = member;
        threads = new Threads(member.serverId, member.log);
        member.jobs.add(threads.jobs);
        lane = new Lane(threads, executor, member.log, whileActive(member.gap, new Gap(Gap.Reason.OVERFLOW, "", "")));
        link = new Link(relays, member, track, threads, this);
        asking = new Asking(link, threads, this::answerOwn);
        answering = new Answering(member, link.sender, lane, asking);
    }

    void start() {
        threads.every(CHECK_MS, lane::checkExecutor);
        threads.every(SUM_UP_MS, member.log::sumUp);
        link.dial();
    }

    /** After a refusal, it asks again at once. */
    CompletableFuture<Void> confirmed() {
        synchronized (link) {
            if (confirmed.isCompletedExceptionally() && active()) {
                confirmed = new CompletableFuture<>();
                link.dial();
            }
            return threads.forUser(confirmed);
        }
    }

    boolean active() {
        return state.get() == State.ACTIVE;
    }

    /** {@code to} may be this member. */
    boolean send(String to, String type, String payload) {
        if (!isOwn(to)) {
            String direct = new Addressed(to, type, "", "", payload).pack(null);
            return link.sender.publish(new Message(Reserved.DIRECT, member.serverId, direct));
        }
        Message message = new Message(type, to, payload);
        member.arrived.tell(message);
        return handle(message);
    }

    /** Runs the listeners where the handlers run. */
    <T> void emit(Listeners<T> listeners, T value) {
        lane.offer(whileActive(listeners, value), 0);
    }

    void leave() {
        if (!state.compareAndSet(State.ACTIVE, State.LEAVING)) return;
        long started = Threads.now();
        Deadline answered = Deadline.in(ANSWER_MS);
        failRegister();
        if (link.connected()) answered.await(link.say("leaving"));
        state.set(State.FINISHING);
        answering.finish(answered);
        asking.close();
        link.close(PATIENCE_MS - Math.min(ANSWER_MS, Threads.now() - started));
        end();
        threads.join(Deadline.in(RETURN_MS));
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
        return active() ? new TreeSet<>(member.responders.keySet()) : List.of();
    }

    @Override
    public void subscribed() {
        // What was read before the bus could hear is as suspect as what was held through a gap.
        if (!hasLinked) member.doubted.tell("");
        hasLinked = true;
        member.linked.tell(null);
        emit(member.ready, null);
        if (!confirmed.complete(null)) confirmed = CompletableFuture.completedFuture(null);
    }

    @Override
    public void refused(CraftbusException why) {
        confirmed.completeExceptionally(why);
    }

    @Override
    public void messages(List<Message> messages) {
        lane.gathering(() -> messages.forEach(this::receive));
    }

    @Override
    public void gap(Gap gap, boolean doubted) {
        if (!doubted) member.doubted.tell(gap.type());
        if (isOwn(gap.origin())) return;
        lane.offer(
                whileActive(member.gap, gap), gap.origin().length() + gap.type().length());
    }

    @Override
    public void joined(String serverId) {
        member.joined.tell(serverId);
        emit(member.join, serverId);
    }

    @Override
    public void left(String serverId, Members.Leaving how) {
        if (how == Members.Leaving.GONE) asking.left(serverId);
        member.left.tell(serverId);
        emit(member.leave, serverId);
    }

    private void failRegister() {
        synchronized (link) {
            confirmed.completeExceptionally(new CraftbusException(
                    CraftbusException.Code.CLOSED, "The bus was unregistered while it connected"));
        }
    }

    private void end() {
        member.jobs.remove(threads.jobs);
        threads.stop();
        member.log.sumUp();
    }

    private void receive(Message message) {
        if (message == null) discard();
        else {
            switch (message.type()) {
                case Reserved.GAP -> gap(new Gap(Gap.Reason.ANNOUNCED, message.origin(), message.payload()), false);
                case Reserved.DOUBT -> member.doubted.tell(message.payload());
                case Reserved.DIRECT, Reserved.REQUEST, Reserved.REPLY -> {
                    if (isOwn(message.origin())) return;
                    Addressed.unpack(message.payload())
                            .ifPresentOrElse(inner -> dispatch(message, inner), this::discard);
                }
                default -> deliver(message);
            }
        }
    }

    /** Handlers ignore their own id, as StoneLib's do. Caches do not, since another worker may share it. */
    private boolean isOwn(String origin) {
        return origin.equals(member.serverId);
    }

    private void dispatch(Message outer, Addressed inner) {
        boolean isRequest = outer.type().equals(Reserved.REQUEST);
        if (!inner.to().equals(member.serverId) && !(isRequest && inner.to().equals(Addressed.EVERYONE))) return;
        var message = new Message(inner.type(), outer.origin(), inner.payload());
        if (outer.type().equals(Reserved.REPLY)) asking.settle(outer.origin(), inner);
        else if (!isRequest) deliver(message);
        else if (state.get() != State.FINISHING) answering.answer(message, inner.id());
    }

    private void deliver(Message message) {
        member.arrived.tell(message);
        if (!isOwn(message.origin())) handle(message);
    }

    /** False if the handlers are too far behind. */
    private boolean handle(Message message) {
        Listeners<Message> handlers = member.handlers.get(message.type());
        int chars = message.origin().length() + message.payload().length();
        return handlers == null || lane.offer(whileActive(handlers, message), chars);
    }

    private void answerOwn(Message request, String id) {
        answering.answer(request, id);
    }

    private void discard() {
        member.log.warn("Discarded a malformed message on " + member.channel);
    }

    private <T> Runnable whileActive(Listeners<T> listeners, T value) {
        return () -> {
            if (active()) listeners.run(value);
        };
    }
}
