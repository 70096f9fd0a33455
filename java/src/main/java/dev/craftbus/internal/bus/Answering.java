package dev.craftbus.internal.bus;

import dev.craftbus.Message;
import dev.craftbus.MessageBus;
import dev.craftbus.internal.base.Deadline;
import dev.craftbus.internal.base.Lane;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.link.Attempt;
import dev.craftbus.internal.link.Sender;
import dev.craftbus.internal.wire.Addressed;
import dev.craftbus.internal.wire.Reserved;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.RejectedExecutionException;

/** The requests that one registration owes a reply. */
final class Answering {
    private static final int MAX_OWED = 10_000;

    /** Each completes with its reply's payload, or with why there is none, and has then been answered. */
    private final Map<CompletableFuture<String>, CompletableFuture<?>> owed =
            Collections.synchronizedMap(new LinkedHashMap<>());

    private final String serverId;
    private final Log log;
    private final Sender sender;
    private final Lane lane;
    private final Asking asking;

    Answering(String serverId, Sender sender, Lane lane, Asking asking, Log log) {
        this.serverId = serverId;
        this.log = log;
        this.sender = sender;
        this.lane = lane;
        this.asking = asking;
    }

    boolean busy() {
        return !owed.isEmpty();
    }

    /** {@code handler} is null if the type has none. */
    void answer(Message request, String id, MessageBus.AsyncRequestHandler handler) {
        if (handler == null) {
            reply(request, id, Addressed.NO_HANDLER, "");
            return;
        }
        var result = new CompletableFuture<String>();
        owed.put(result, result.handle((payload, error) -> {
            finish(request, id, payload, error);
            return owed.remove(result);
        }));
        if (handler instanceof UrgentHandler) run(handler, request, result);
        else if (!lane.offer(
                () -> run(handler, request, result), request.payload().length()))
            result.completeExceptionally(new RejectedExecutionException("its handlers are too far behind"));
        // The oldest gives way, or futures that a user never completes would in time shut out every request.
        CompletableFuture<String> oldest;
        synchronized (owed) {
            if (owed.size() <= MAX_OWED) return;
            oldest = owed.keySet().iterator().next();
        }
        oldest.completeExceptionally(
                new RejectedExecutionException("it still had no answer " + MAX_OWED + " requests later"));
    }

    /** Waits for the replies, and then tells the callers that are left that no result will come. */
    void finish(Deadline deadline) {
        snapshot().values().forEach(deadline::await);
        snapshot()
                .keySet()
                .forEach(result -> result.completeExceptionally(
                        new IllegalStateException("it stopped while the handler was still running")));
    }

    private Map<CompletableFuture<String>, CompletableFuture<?>> snapshot() {
        synchronized (owed) {
            return Map.copyOf(owed);
        }
    }

    private static void run(MessageBus.AsyncRequestHandler handler, Message request, CompletableFuture<String> result) {
        if (result.isDone()) return;
        try {
            handler.handle(request).whenComplete((payload, error) -> {
                if (error == null) result.complete(payload);
                else result.completeExceptionally(error);
            });
        } catch (Throwable error) {
            result.completeExceptionally(error);
        }
    }

    private void finish(Message request, String id, String payload, Throwable error) {
        if (error == null && reply(request, id, "", payload) != Attempt.REFUSED) return;
        Throwable cause =
                Objects.requireNonNullElseGet(error, () -> new IllegalArgumentException("the reply is too large"));
        String line = "Handler for " + request.type() + " failed";
        if (cause instanceof RejectedExecutionException) log.warnQuietly("busy", line + ": " + Log.reasonOf(cause));
        else log.warn(line, cause);
        log.passedOn(cause);
        reply(request, id, Addressed.FAILED, Log.clip(Log.reasonOf(cause), 200));
    }

    private Attempt reply(Message request, String id, String error, String payload) {
        var reply = new Addressed(request.origin(), request.type(), id, error, Objects.requireNonNullElse(payload, ""));
        if (!reply.to().equals(serverId)) return sender.send(new Message(Reserved.REPLY, serverId, reply.pack(null)));
        asking.settle(serverId, reply);
        return Attempt.SENT;
    }
}
