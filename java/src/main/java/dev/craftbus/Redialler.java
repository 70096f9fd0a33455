package dev.craftbus;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import java.io.IOException;
import java.net.URI;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.logging.Level;

/** Keeps one subscription, over one relay at a time. It changes state only under its own lock. */
final class Redialler {
    interface Events extends Connection.Receiver {
        void connected();

        void disconnected();

        /** Every relay has refused, before any confirmation. It has stopped dialling. */
        void refused(CraftbusException why);
    }

    private static final long MAX_BACKOFF_MS = 3000;
    /** Counting ticks instead of time keeps a pause of this process from passing for a stall of the relay. */
    private static final long TICK_MS = 2000;

    private static final int STALLED_TICKS = 3;
    /** A longer list of request types is not sent, and the relay then takes the member for one that may handle any. */
    private static final int MAX_RESPONDS_LENGTH = 32 << 10;

    private enum State {
        NEVER_CONFIRMED,
        CONFIRMED,
        RECONNECTING,
        CLOSED
    }

    private final List<URI> urls;
    private final Member member;
    private final boolean tracked;
    private final Threads threads;
    private final Events events;
    private final Dialler dialler;
    /** The last failure of each relay since a subscription was confirmed. */
    private final Map<URI, Exception> faults = new HashMap<>();

    private volatile State state = State.NEVER_CONFIRMED;
    private Connection current;
    /** Set before the confirmation, since a request can come ahead of that and must be answered. */
    private volatile Connection subscribed;

    private volatile URI url;
    private Future<?> ticker;
    private int dials;
    private int failures;
    private int silentTicks;

    Redialler(RelayLink link, Member member, boolean tracked, Threads threads, Events events) {
        this.urls = link.urls;
        this.member = member;
        this.tracked = tracked;
        this.threads = threads;
        this.events = events;
        dialler = new Dialler(link, member.serverId);
    }

    boolean connected() {
        return state == State.CONFIRMED;
    }

    /** Null while there is no connection. */
    Grant grant() {
        Connection connection = subscribed;
        return connection == null ? null : connection.grant();
    }

    synchronized void dial() {
        if (state == State.CLOSED) return;
        url = urls.get(dials++ % urls.size());
        var connection = new Connection(member, threads, events);
        current = connection;
        silentTicks = 0;
        ticker = threads.every(TICK_MS, () -> tick(connection));
        connection.opened.thenRunAsync(() -> subscribe(connection), threads::onLink);
        connection.lost.thenAcceptAsync(cause -> lose(connection, cause), threads::onLink);
        connection.dial(dialler, url);
    }

    boolean send(byte[] message, boolean worthMissing) {
        Connection connection = subscribed;
        if (connection == null) return false;
        if (connection.send(message, worthMissing)) return true;
        member.log.warnQuietly(
                "send",
                "Dropped a message on " + member.channel + " to " + relay() + ": " + (SendQueue.MAX_BYTES >> 20)
                        + " MiB are already waiting for it");
        return false;
    }

    synchronized void requestTypesChanged() {
        if (subscribed != null) subscribed.tell(withResponds(control("responds")));
    }

    /** Whether the relay acted on the op, and on all before it, in time. True if there was nobody to tell. */
    boolean tell(String op, Deadline deadline) {
        Connection connection = subscribed;
        if (connection == null) return true;
        connection.tell(control(op));
        CompletableFuture<Void> pong = connection.ping();
        return deadline.await(CompletableFuture.anyOf(pong, connection.lost)) && pong.isDone();
    }

    String relay() {
        return "the relay at " + url.getScheme() + "://" + url.getAuthority();
    }

    synchronized void close() {
        state = State.CLOSED;
        if (current != null) hangUp();
        dialler.stop();
    }

    void join(Deadline deadline) {
        dialler.join(deadline);
    }

    private synchronized void subscribe(Connection connection) {
        if (connection != current) return;
        String refusal = connection.grant().refusal(member);
        if (refusal != null) {
            lose(connection, Faults.refusal(refusal));
            return;
        }
        JsonObject subscribe = control("subscribe");
        subscribe.addProperty("heartbeats", tracked ? "roster" : "none");
        connection.tell(withResponds(subscribe));
        connection.ping().thenRunAsync(() -> confirm(connection), threads::onLink);
        subscribed = connection;
    }

    private synchronized void confirm(Connection connection) {
        if (connection != current) return;
        if (!faults.isEmpty()) member.log.at(Level.INFO, "Connected to " + relay());
        faults.clear();
        state = State.CONFIRMED;
        events.connected();
    }

    private synchronized void tick(Connection connection) {
        if (connection != current) return;
        silentTicks = subscribed != null && connection.heard() ? 0 : silentTicks + 1;
        if (silentTicks > STALLED_TICKS) lose(connection, new IOException("it stopped answering"));
        else if (subscribed != null) {
            // Only a connection that has lasted resets the backoff, or one that is cut off would be redialled at once.
            failures = 0;
            connection.ping();
        }
    }

    private synchronized void lose(Connection connection, Exception cause) {
        if (connection != current) return;
        hangUp();
        Exception earlier = faults.put(url, cause);
        // One relay of several may only be waiting for its reload.
        boolean allRefuse = urls.stream().map(faults::get).allMatch(CraftbusException.class::isInstance);
        if (allRefuse && state == State.NEVER_CONFIRMED) {
            events.refused((CraftbusException) cause);
            return;
        }
        if (state == State.CONFIRMED) state = State.RECONNECTING;
        if (earlier == null || !earlier.getMessage().equals(cause.getMessage())) {
            String next = urls.size() > 1 ? "Trying the others too" : "Waiting for it, and retrying";
            member.log.at(
                    cause instanceof CraftbusException ? Level.SEVERE : Level.WARNING,
                    "No connection to " + relay() + ": " + cause.getMessage() + ". " + next);
        }
        long unconfirmed = connection.unconfirmed();
        if (unconfirmed > 0) {
            member.log.warn("The last " + unconfirmed + (unconfirmed == 1 ? " message" : " messages") + " on "
                    + member.channel + " may not have reached " + relay());
        }
        threads.after(Backoff.millis(failures++ / urls.size(), MAX_BACKOFF_MS) / urls.size(), this::dial);
        events.disconnected();
    }

    private void hangUp() {
        ticker.cancel(false);
        subscribed = null;
        current.destroy();
        current = null;
    }

    private JsonObject control(String op) {
        var control = new JsonObject();
        control.addProperty("op", op);
        control.addProperty("channel", member.channel);
        return control;
    }

    private JsonObject withResponds(JsonObject control) {
        var types = new JsonArray();
        new TreeSet<>(member.responders.keySet()).forEach(types::add);
        if (types.toString().length() <= MAX_RESPONDS_LENGTH) control.add("responds", types);
        return control;
    }
}
