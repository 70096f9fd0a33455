package dev.craftbus.internal.bus;

import dev.craftbus.CraftbusException;
import dev.craftbus.CraftbusException.Code;
import dev.craftbus.Message;
import dev.craftbus.Replies;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.link.Attempt;
import dev.craftbus.internal.link.Link;
import dev.craftbus.internal.link.Sender;
import dev.craftbus.internal.wire.Addressed;
import java.security.SecureRandom;
import java.util.Collections;
import java.util.HashSet;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BiConsumer;

/** The requests that one registration is waiting on. */
final class Asking {
    private static final int MAX_PENDING = 10_000;

    private abstract static class Pending<T> {
        final CompletableFuture<T> result = new CompletableFuture<>();
        final String to;
        final Message question;
        final long timeoutMs;
        /** Until it is, the request may be waiting somewhere for its addressee. */
        volatile boolean answered;

        Pending(String to, Message question, long timeoutMs) {
            this.to = to;
            this.question = question;
            this.timeoutMs = timeoutMs;
        }

        abstract void reply(String origin, String error, String payload);

        abstract void left(String origin);

        /** At the timeout, if not before. */
        abstract void end();

        boolean isToSelf() {
            return to.equals(question.origin());
        }

        void fail(Code code, String why) {
            result.completeExceptionally(new CraftbusException(code, why));
        }
    }

    private static final class ToOne extends Pending<String> {
        /** It was made in an outage, so a leave that comes after that may be older. The relay says what is true now. */
        final boolean wasHeld;

        ToOne(String to, Message question, long timeoutMs, boolean wasHeld) {
            super(to, question, timeoutMs);
            this.wasHeld = wasHeld;
        }

        @Override
        void reply(String origin, String error, String payload) {
            if (!origin.equals(to)) return;
            answered = true;
            String type = question.type();
            switch (error) {
                case "" -> result.complete(payload);
                case Addressed.NO_HANDLER -> fail(Code.NO_HANDLER, to + " has no handler for " + type);
                case Addressed.MEMBER_LEFT -> failAsLeft();
                case Addressed.NO_MEMBER, Addressed.OUT_OF_REACH -> {
                    String why = "The request " + type + " was not delivered: " + to + " is not on the bus";
                    boolean provisional = error.equals(Addressed.OUT_OF_REACH);
                    result.completeExceptionally(new CraftbusException(Code.NO_MEMBER, why, provisional));
                }
                default -> fail(Code.HANDLER_FAILED, to + " failed to handle " + type + ": " + payload);
            }
        }

        @Override
        void left(String origin) {
            if (origin.equals(to) && !wasHeld) failAsLeft();
        }

        private void failAsLeft() {
            fail(Code.MEMBER_LEFT, to + " left before it answered " + question.type());
        }

        @Override
        void end() {
            fail(Code.TIMEOUT, describe(to, question) + " took over " + timeoutMs + " ms");
        }
    }

    private static final class ToAll extends Pending<Replies> {
        final Map<String, String> replies = new TreeMap<>();
        final Set<String> awaited;
        final Set<String> missing;

        ToAll(List<String> members, Message question, long timeoutMs) {
            super(Addressed.EVERYONE, question, timeoutMs);
            awaited = new HashSet<>(members);
            missing = new TreeSet<>(members);
        }

        @Override
        synchronized void reply(String origin, String error, String payload) {
            if (result.isDone() || replies.containsKey(origin)) return;
            if (error.equals(Addressed.MEMBER_LEFT) && !awaited.contains(origin)) return;
            if (error.isEmpty()) replies.put(origin, payload);
            if (error.isEmpty() || error.equals(Addressed.NO_HANDLER)) missing.remove(origin);
            else missing.add(origin);
            answered = awaited.remove(origin) && awaited.isEmpty();
            if (answered) end();
        }

        @Override
        void left(String origin) {
            reply(origin, Addressed.MEMBER_LEFT, "");
        }

        @Override
        synchronized void end() {
            result.complete(new Replies(Collections.unmodifiableMap(replies), List.copyOf(missing)));
        }
    }

    private final Map<String, Pending<?>> pending = new ConcurrentHashMap<>();
    /** From a random start, since workers share a name, and each is sent the replies to all of them. */
    private final AtomicLong lastId = new AtomicLong(new SecureRandom().nextLong());

    private final Link link;
    private final Sender sender;
    private final Workers workers;
    /** Takes a request that this member makes of itself, with its id. */
    private final BiConsumer<Message, String> answerOwn;

    private volatile boolean closed;

    Asking(Link link, Sender sender, Workers workers, BiConsumer<Message, String> answerOwn) {
        this.link = link;
        this.sender = sender;
        this.workers = workers;
        this.answerOwn = answerOwn;
    }

    CompletableFuture<String> ask(String to, Message question, long timeoutMs) {
        return exchange(new ToOne(to, question, timeoutMs, !link.connected()));
    }

    /** With no {@code members} known, anyone may yet answer, so the request takes the whole timeout. */
    CompletableFuture<Replies> askAll(List<String> members, Message question, long timeoutMs) {
        return exchange(new ToAll(members, question, timeoutMs));
    }

    void settle(String origin, Addressed reply) {
        Pending<?> waiting = pending.get(reply.id());
        if (waiting != null) waiting.reply(origin, reply.error(), reply.payload());
    }

    void left(String origin) {
        pending.values().forEach(waiting -> waiting.left(origin));
    }

    void close() {
        closed = true;
        pending.values()
                .forEach(waiting -> waiting.fail(Code.CLOSED, "The bus was unregistered before the reply came"));
    }

    static <T> CompletableFuture<T> notSent(String to, Message question, String why) {
        return CompletableFuture.failedFuture(
                new CraftbusException(Code.NOT_SENT, describe(to, question) + " was not sent: " + why));
    }

    private <T> CompletableFuture<T> exchange(Pending<T> waiting) {
        String to = waiting.to;
        Message question = waiting.question;
        if (pending.size() >= MAX_PENDING) return notSent(to, question, MAX_PENDING + " requests are already waiting");
        String id = HexFormat.of().toHexDigits(lastId.incrementAndGet());
        pending.put(id, waiting);
        // Read after the put, so that either this sees the close or the close sees this.
        Attempt attempt = closed ? Attempt.UNSENT : send(waiting, id);
        if (attempt != Attempt.SENT) {
            pending.remove(id);
            boolean unsent = attempt == Attempt.UNSENT;
            return notSent(
                    to,
                    question,
                    unsent ? "no connection could take it" : "it is too large or not allowed; see the log");
        }
        Future<?> timer = workers.after(waiting.timeoutMs, waiting::end);
        // The caller hears only after this, so that the cancel is ahead of whatever it sends next.
        CompletableFuture<T> given = workers.forUser(waiting.result.whenComplete((value, error) -> {
            pending.remove(id);
            timer.cancel(false);
            if (!waiting.answered && !waiting.isToSelf()) sender.cancel(id);
        }));
        // A caller also gives up by cancelling its future, or with orTimeout.
        given.whenComplete((value, error) -> waiting.result.complete(null));
        return given;
    }

    private Attempt send(Pending<?> waiting, String id) {
        Message question = waiting.question;
        if (waiting.isToSelf()) {
            answerOwn.accept(question, id);
            return Attempt.SENT;
        }
        var request = new Addressed(waiting.to, question.type(), id, "", question.payload());
        return sender.request(request, waiting.timeoutMs, () -> !waiting.result.isDone());
    }

    private static String describe(String to, Message question) {
        return "The request " + question.type() + " to " + (to.equals(Addressed.EVERYONE) ? "everyone" : to);
    }
}
