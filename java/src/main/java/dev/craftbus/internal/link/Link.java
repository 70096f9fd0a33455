package dev.craftbus.internal.link;

import com.google.gson.JsonObject;
import dev.craftbus.CraftbusException;
import dev.craftbus.Gap;
import dev.craftbus.Message;
import dev.craftbus.internal.base.Deadline;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.socket.RelaySocket;
import dev.craftbus.internal.socket.Transport;
import dev.craftbus.internal.wire.Batches;
import dev.craftbus.internal.wire.Control;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.LongSupplier;
import java.util.function.Supplier;

/**
 * A bus's subscription, over as many sockets as that takes: the client's side of docs/link.md. It changes state, and
 * calls its events, only under its own lock.
 */
public final class Link implements RelaySocket.Events {
    public interface Events extends Members.Events {
        Collection<String> requestTypes();

        void subscribed();

        /** A malformed one is null. */
        void messages(List<Message> messages);

        /** {@code doubted} says that caches have re-read already, so only listeners need the gap. */
        void gap(Gap gap, boolean doubted);

        /** Every relay has refused, before any subscription. The link goes on trying, slowly. */
        void refused(CraftbusException why);
    }

    /** Counting ticks instead of time keeps a pause of this process from passing for a stall of the relay. */
    static final long TICK_MS = 2000;

    private static final int STALLED_TICKS = 3;
    /** Closing gives up on a relay that has been away, or has confirmed nothing, for this long. */
    private static final long PATIENCE_MS = 5000;
    /** A relay that has been away for longer, or was never reached, still gets this long. */
    private static final long LAST_TRY_MS = 1500;

    private enum State {
        DOWN,
        SUBSCRIBING,
        SUBSCRIBED,
        STOPPED
    }

    private final Sender sender;
    private final Members members;
    private final Hearing hearing;
    private final Writes writes;
    private final Transport transport;
    private final Identity identity;
    private final String channel;
    private final LongSupplier clock;
    private final Workers workers;
    /** A write blocks while the relay is not reading, so it stays off the timer thread. */
    private final Executor writer;

    private final Events events;
    private final Log log;
    private final Relays relays;
    private final String client = UUID.randomUUID().toString();
    private final Batches batches;
    private final Hold hold;
    private final Position position = new Position();
    private final AtomicBoolean flushDue = new AtomicBoolean();

    private volatile State state = State.DOWN;
    /** Null between dials. */
    private RelaySocket socket;

    /** The socket's ticks, or else the next dial. */
    private Future<?> timer;

    private int silentTicks;
    private CompletableFuture<Void> progress = new CompletableFuture<>();
    /** When the relay last subscribed this link or confirmed a message, or when the link was lost before leaving. */
    private long progressAt = Workers.now() - PATIENCE_MS;
    /** Null until then. */
    private volatile Long leavingAt;

    public Link(Transport transport, Identity identity, Workers workers, Events events, Log log) {
        this.transport = transport;
        this.identity = identity;
        this.workers = workers;
        this.events = events;
        this.log = log;
        channel = identity.channel();
        clock = identity.clock();
        writer = workers.thread("writer");
        relays = new Relays(transport.urls(), log);
        batches = new Batches(channel);
        hold = new Hold(identity.serverId(), Workers.now());
        sender = new Sender(identity, hold, this::flushSoon, log);
        members = new Members(identity.serverId(), events);
        hearing = new Hearing(clock);
        writes = new Writes(this, sender, workers);
    }

    public Sender sender() {
        return sender;
    }

    public boolean connected() {
        return state == State.SUBSCRIBED;
    }

    public List<String> members() {
        return members.names();
    }

    /** In nanoseconds, and not above 0 while the link hears. It takes no lock. */
    public long deafFor(String type, long now) {
        return sender.publishOnly() ? Hearing.ALWAYS : hearing.deafFor(type, now);
    }

    /** Null if the relay cannot be told of the save. */
    public Writes.Write beginWrite(Message announcement) {
        return writes.begin(announcement);
    }

    /** Unless it has a socket. The wait for the next dial ends here. */
    public synchronized void dial() {
        if (state == State.STOPPED || socket != null) return;
        if (timer != null) timer.cancel(false);
        RelaySocket dialled = transport.open(
                new RelaySocket.Dial(relays.url(), channel, identity.serverId(), client, workers, writer, this));
        socket = dialled;
        silentTicks = 0;
        timer = workers.every(TICK_MS, () -> tick(dialled));
    }

    public synchronized void requestTypesChanged() {
        if (isOpen()) tell(Control.withResponds(Control.of("responds", channel), events.requestTypes()));
    }

    /** Behind the messages that can be written now. Without a subscription, it completes at once. */
    public synchronized CompletableFuture<Void> ping() {
        if (!connected()) return CompletableFuture.completedFuture(null);
        flush();
        RelaySocket pinged = socket;
        long sentAt = clock.getAsLong();
        return socket.ping().thenRun(() -> onPong(pinged, sentAt));
    }

    /** The first step of closing. Completes once the relay sends no more requests, or at once if there is no link. */
    public synchronized Future<Void> leaving() {
        leavingAt = Workers.now();
        if (!connected()) return CompletableFuture.completedFuture(null);
        progressAt = leavingAt;
        return say("leaving");
    }

    /** When closing gives up, unless the relay makes progress first. */
    public synchronized Deadline patience() {
        return new Deadline(Math.max(progressAt + PATIENCE_MS, leavingAt + LAST_TRY_MS));
    }

    /** Waits for what is held, each step until the next {@code patience}. Then says goodbye, and stops. */
    public void close(Supplier<Deadline> patience) {
        if (isRefused()) stop("The relay refuses this member");
        hold.close();
        Future<Void> step = nextProgress();
        if (step != null) dial();
        while (step != null && patience.get().await(step)) step = nextProgress();
        if (step == null) patience.get().await(say("unsubscribe"));
        stop(
                Thread.currentThread().isInterrupted()
                        ? "The wait for them was interrupted"
                        : "Sending them took over " + (Workers.now() - leavingAt) + " ms");
    }

    @Override
    public synchronized void text(RelaySocket from, String frame) {
        if (from != socket) return;
        try {
            Control control = Control.parse(frame);
            String op = control.text("op", "");
            if (op.equals("grant")) onGrant(Grant.from(control, channel));
            else if (control.text("channel", "").equals(channel)) onControl(op, control);
        } catch (CraftbusException refusal) {
            lost(from, refusal);
        } catch (RuntimeException malformed) {
            lost(from, new IOException("it does not speak the link protocol", malformed));
        }
    }

    @Override
    public synchronized void binary(RelaySocket from, ByteBuffer frame) {
        Batches.Batch batch = from == socket ? batches.read(frame) : null;
        if (batch == null) return;
        position.heard(batch.offset(), Workers.now());
        events.messages(batch.messages());
    }

    @Override
    public synchronized void lost(RelaySocket from, Exception cause) {
        if (from != socket) return;
        long now = Workers.now();
        if (connected() && leavingAt == null) progressAt = now;
        hangUp(State.DOWN);
        long wait = relays.failed(cause, now);
        boolean refused = isRefused();
        timer = workers.after(refused ? Relays.refusedWait() : wait, this::dial);
        sender.down(now);
        members.down(position.down(now));
        if (refused) events.refused((CraftbusException) cause);
    }

    private synchronized boolean isRefused() {
        return position.isNew() && relays.allRefuse();
    }

    private void onGrant(Grant grant) {
        sender.granted(grant);
        if (isOpen()) return;
        state = State.SUBSCRIBING;
        silentTicks = 0;
        relays.opened(Workers.now());
        JsonObject subscribe = Control.of("subscribe", channel);
        subscribe.add("resume", position.resume(Workers.now()));
        subscribe.addProperty("track", identity.isTracked());
        if (!position.isNew()) subscribe.add("used", sender.usedTypes());
        tell(Control.withResponds(subscribe, events.requestTypes()));
    }

    private void onControl(String op, Control frame) {
        switch (op) {
            case "subscribed" -> onSubscribed(frame);
            case "present" -> members.present(frame.texts("names"));
            case "members" -> members.change(frame.texts("left"), frame.texts("joined"), frame.flag("settled"));
            case "gap" -> events.gap(gapIn(frame), frame.flag("doubted"));
            case "deaf" -> hearing.relayDeaf(frame.objects("deaf"));
            case "confirmed" -> {
                if (hold.confirm(frame.number("confirmed"))) progressed();
                flush();
            }
            case "warning" -> log.warnQuietly(op, frame.text("message", ""));
            case "refused" -> {
                String what = frame.text("type", "a message") + " on " + channel;
                log.warnQuietly(op, "The relay refused " + what + ". " + frame.text("message", ""));
            }
            default -> {
                return;
            }
        }
        Long offset = frame.number("offset");
        if (offset != null) position.heard(offset, Workers.now());
    }

    /** A reason from a later relay is still a gap. */
    private static Gap gapIn(Control frame) {
        String given = frame.text("reason", "").replace('-', '_');
        Gap.Reason reason = Arrays.stream(Gap.Reason.values())
                .filter(known -> known.name().equalsIgnoreCase(given))
                .findAny()
                .orElse(Gap.Reason.ANNOUNCED);
        return new Gap(reason, frame.text("origin", ""), frame.text("type", ""));
    }

    private void onSubscribed(Control frame) {
        boolean resumed = frame.flag("resumed");
        boolean missed = !resumed && !position.isNew();
        position.subscribed(frame.text("epoch", ""));
        sender.linked(frame.number("confirmed"));
        if (frame.number("confirmed") == null) writes.tellAgain();
        state = State.SUBSCRIBED;
        relays.works();
        flush();
        progressed();
        if (resumed) ping();
        else members.restart(frame.flag("settled"));
        events.subscribed();
        if (missed) events.gap(new Gap(Gap.Reason.RECONNECTED, "", ""), false);
        if (resumed) return;
        // Only after the gap, or a cache would for a moment trust what it holds.
        hearing.relayDeaf(frame.objects("deaf"));
        hearing.heard(clock.getAsLong());
    }

    private synchronized void tick(RelaySocket ticking) {
        if (ticking != socket) return;
        silentTicks = isOpen() && socket.heard() ? 0 : silentTicks + 1;
        if (silentTicks > STALLED_TICKS) lost(socket, relays.silence(isOpen()));
        // Also while an earlier ping is unanswered: this is how the relay knows that a slow reader is alive.
        else if (connected()) ping();
        else if (isOpen()) socket.ping();
    }

    private synchronized void onPong(RelaySocket from, long sentAt) {
        if (from != socket) return;
        position.heard(null, Workers.now());
        hearing.heard(sentAt);
    }

    /** What is published before the writer gets to it leaves together. */
    private void flushSoon() {
        if (flushDue.getAndSet(true)) return;
        writer.execute(() -> {
            flushDue.set(false);
            flush();
        });
    }

    private synchronized void flush() {
        if (connected()) batches.write(hold.take(Workers.now()), socket::send);
    }

    private void progressed() {
        progressAt = Workers.now();
        progress.complete(null);
    }

    /** Completes once the relay has acted on the op, and on all before it, or at once if there is nobody to tell. */
    private synchronized Future<Void> say(String op) {
        if (!isOpen()) return CompletableFuture.completedFuture(null);
        tell(Control.of(op, channel));
        return socket.ping();
    }

    /** Behind the messages that can be written now. */
    private void tell(JsonObject control) {
        flush();
        socket.send(control.toString());
    }

    /** Null once nothing is left to wait for. Without a link, that is all but the messages whose loss is a gap. */
    private synchronized Future<Void> nextProgress() {
        flush();
        if (state == State.STOPPED || (connected() ? hold.isEmpty() : hold.owed() == 0)) return null;
        // The relay confirms at once when it is pinged.
        if (connected()) socket.ping();
        progress = new CompletableFuture<>();
        return progress;
    }

    public synchronized void stop(String why) {
        if (state == State.STOPPED) return;
        hangUp(State.STOPPED);
        sender.stop(why);
        progress.complete(null);
    }

    private void hangUp(State next) {
        hearing.lost();
        state = next;
        if (socket == null) return;
        timer.cancel(false);
        socket.destroy();
        socket = null;
    }

    private boolean isOpen() {
        return state == State.SUBSCRIBING || state == State.SUBSCRIBED;
    }
}
