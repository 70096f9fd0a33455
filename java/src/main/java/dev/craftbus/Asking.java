package dev.craftbus;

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
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.BiConsumer;

/** The requests that one registration is waiting on. */
final class Asking {
    private static final int MAX_PENDING = 10_000;

    private record Pending(BiConsumer<String, Addressed> onReply, CompletableFuture<?> result) {}

    /** The replies to a request for everyone. */
    private static final class Gathering {
        final CompletableFuture<Replies> result = new CompletableFuture<>();
        final Map<String, String> replies = new TreeMap<>();
        final Set<String> awaited;
        final Set<String> missing;

        Gathering(List<String> members) {
            awaited = new HashSet<>(members);
            missing = new TreeSet<>(members);
        }

        synchronized void add(String origin, Addressed reply) {
            if (result.isDone() || replies.containsKey(origin)) return;
            if (reply.error().isEmpty()) replies.put(origin, reply.payload());
            if (reply.error().isEmpty() || reply.error().equals(Addressed.NO_HANDLER)) missing.remove(origin);
            else missing.add(origin);
            if (awaited.remove(origin) && awaited.isEmpty()) end();
        }

        synchronized void end() {
            result.complete(new Replies(Collections.unmodifiableMap(replies), List.copyOf(missing)));
        }
    }

    private final Map<String, Pending> pending = new ConcurrentHashMap<>();
    private final Sender sender;
    private final Threads threads;
    private volatile boolean closed;

    Asking(Sender sender, Threads threads) {
        this.sender = sender;
        this.threads = threads;
    }

    CompletableFuture<String> ask(String to, Message question, long timeoutMs) {
        var result = new CompletableFuture<String>();
        BiConsumer<String, Addressed> onReply = (origin, reply) -> {
            if (!origin.equals(to)) return;
            switch (reply.error()) {
                case "" -> result.complete(reply.payload());
                case Addressed.NO_HANDLER ->
                    fail(result, CraftbusException.Code.NO_HANDLER, to + " has no handler for " + reply.type());
                default ->
                    fail(
                            result,
                            CraftbusException.Code.HANDLER_FAILED,
                            to + " failed to handle " + reply.type() + ": " + reply.payload());
            }
        };
        Runnable onTimeout = () -> fail(
                result, CraftbusException.Code.TIMEOUT, describe(to, question) + " took over " + timeoutMs + " ms");
        exchange(to, question, new Pending(onReply, result), timeoutMs, onTimeout);
        return threads.forUser(result);
    }

    /** With no {@code members} known, anyone may yet answer, so it takes the whole timeout. */
    CompletableFuture<Replies> askAll(List<String> members, Message question, long timeoutMs) {
        var gathering = new Gathering(members);
        exchange(
                Addressed.EVERYONE, question, new Pending(gathering::add, gathering.result), timeoutMs, gathering::end);
        return threads.forUser(gathering.result);
    }

    void settle(String origin, Addressed reply) {
        Pending waiting = pending.get(reply.id());
        if (waiting != null) waiting.onReply.accept(origin, reply);
    }

    void close() {
        closed = true;
        pending.values()
                .forEach(waiting -> fail(
                        waiting.result,
                        CraftbusException.Code.CLOSED,
                        "The bus was unregistered before the reply came"));
    }

    static CraftbusException notSent(String to, Message question, String why) {
        return new CraftbusException(CraftbusException.Code.NOT_SENT, describe(to, question) + " was not sent: " + why);
    }

    private void exchange(String to, Message question, Pending waiting, long timeoutMs, Runnable onTimeout) {
        if (pending.size() >= MAX_PENDING) {
            waiting.result.completeExceptionally(notSent(to, question, MAX_PENDING + " requests are already waiting"));
            return;
        }
        String id = HexFormat.of().toHexDigits(ThreadLocalRandom.current().nextLong() ^ sender.run);
        pending.put(id, waiting);
        Future<?> timer = threads.after(timeoutMs, onTimeout);
        waiting.result.whenComplete((value, error) -> {
            pending.remove(id);
            timer.cancel(false);
        });
        // Read after the put, so that either this sees the close or the close sees this.
        Attempt attempt = closed
                ? Attempt.UNSENT
                : sender.send(Reserved.REQUEST, new Addressed(to, question.type(), id, "", question.payload()));
        if (attempt == Attempt.SENT) return;
        String why = attempt == Attempt.UNSENT
                ? "no connection could take it"
                : "it is too large or not allowed; see the log";
        waiting.result.completeExceptionally(notSent(to, question, why));
    }

    private static String describe(String to, Message question) {
        return "The request " + question.type() + " to " + (to.equals(Addressed.EVERYONE) ? "everyone" : to);
    }

    private static void fail(CompletableFuture<?> result, CraftbusException.Code code, String why) {
        result.completeExceptionally(new CraftbusException(code, why));
    }
}
