package dev.craftbus.internal.memory;

import com.google.gson.Gson;
import dev.craftbus.MemoryNetwork;
import dev.craftbus.Message;
import dev.craftbus.internal.base.Workers;
import dev.craftbus.internal.socket.Faults;
import dev.craftbus.internal.socket.RelaySocket;
import dev.craftbus.internal.socket.Transport;
import dev.craftbus.internal.wire.Addressed;
import dev.craftbus.internal.wire.Batches;
import dev.craftbus.internal.wire.Control;
import dev.craftbus.internal.wire.Reserved;
import java.net.URI;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;

/** The relay's side of docs/link.md for one channel of a {@link MemoryNetwork}, where no link is ever cut or resumed. */
public final class MemoryChannel {
    private static final Gson JSON = new Gson();

    private final String channel;
    private final Batches batches;
    private final Map<String, End> members = new LinkedHashMap<>();

    public MemoryChannel(String channel) {
        this.channel = channel;
        batches = new Batches(channel);
    }

    /** A transport whose dials each reach the channel that {@code channels} gives for its name. */
    public static Transport transport(Function<String, MemoryChannel> channels, boolean hasOthers) {
        var urls = List.of(URI.create("memory://network"));
        return new Transport(urls, dial -> channels.apply(dial.channel()).open(dial), hasOthers);
    }

    private RelaySocket open(RelaySocket.Dial dial) {
        var end = new End(dial);
        end.tell("grant", Map.of("name", end.name, "channels", List.of(channel), "resumes", true));
        return end;
    }

    private synchronized void subscribe(End end) {
        if (members.containsKey(end.name)) {
            end.refuse("Another bus on " + channel + " is registered as " + end.name);
            return;
        }
        tellAll(List.of(), List.of(end.name));
        members.put(end.name, end);
        end.tell("present", Map.of("names", members.keySet()));
        end.tell("subscribed", Map.of("epoch", "memory", "settled", true));
    }

    private synchronized boolean leave(End end) {
        if (!members.remove(end.name, end)) return false;
        tellAll(List.of(end.name), List.of());
        return true;
    }

    /** With no goodbye before it, the member may have saved something that it did not announce. */
    private synchronized void closed(End end) {
        if (!leave(end)) return;
        end.saves.values().forEach(announcement -> broadcast(end, announcement));
        if (end.tracked) end.published.forEach(type -> broadcast(end, new Message(Reserved.DOUBT, end.name, type)));
    }

    private synchronized void receive(End from, ByteBuffer frame) {
        List<Message> messages = batches.read(frame).messages();
        messages.forEach(message -> route(from, message));
        from.confirmed += messages.size();
        from.tell("confirmed", Map.of("confirmed", from.confirmed));
    }

    private void route(End from, Message message) {
        switch (message.type()) {
            case Reserved.DIRECT, Reserved.REQUEST, Reserved.REPLY -> address(from, message);
            case Reserved.WRITING, Reserved.WRITTEN -> {
                Addressed save = Addressed.unpack(message.payload()).orElseThrow();
                var announcement = new Message(save.type(), from.name, save.payload());
                if (message.type().equals(Reserved.WRITING)) from.saves.put(save.id(), announcement);
                else {
                    from.saves.remove(save.id());
                    broadcast(from, announcement);
                }
            }
            case Reserved.CANCEL, Reserved.LOST -> {}
            case Reserved.GAP -> broadcast(from, message);
            default -> {
                from.published.add(message.type());
                broadcast(from, message);
            }
        }
    }

    private void address(End from, Message message) {
        Addressed header = Addressed.unpack(message.payload()).orElseThrow();
        End to = members.get(header.to());
        if (header.to().equals(Addressed.EVERYONE)) broadcast(from, message);
        else if (to != null) to.deliver(message);
        else if (message.type().equals(Reserved.REQUEST)) {
            var reply = new Addressed(from.name, header.type(), header.id(), Addressed.NO_MEMBER, "");
            from.deliver(new Message(Reserved.REPLY, header.to(), reply.pack(null)));
        }
    }

    private void broadcast(End from, Message message) {
        for (End end : members.values()) if (end != from) end.deliver(message);
    }

    private void tellAll(List<String> left, List<String> joined) {
        members.values().forEach(end -> end.tell("members", Map.of("left", left, "joined", joined)));
    }

    /** Its events go through the timer thread, so they come in order, and not under the lock of the sender's link. */
    private final class End implements RelaySocket {
        final Workers workers;
        final Events events;
        final String name;
        /** The announcement of each that is running, by its id. */
        final Map<String, Message> saves = new HashMap<>();

        final Set<String> published = new HashSet<>();
        boolean tracked;
        long confirmed;

        End(Dial dial) {
            workers = dial.workers();
            events = dial.events();
            name = dial.serverId();
        }

        @Override
        public boolean heard() {
            return true;
        }

        @Override
        public void send(String json) {
            Control control = Control.parse(json);
            String op = control.text("op", "");
            if (op.equals("subscribe")) {
                tracked = control.flag("track");
                subscribe(this);
            } else if (op.equals("unsubscribe")) leave(this);
        }

        @Override
        public void send(ByteBuffer frame) {
            receive(this, frame);
        }

        @Override
        public CompletableFuture<Void> ping() {
            var pong = new CompletableFuture<Void>();
            workers.soon(() -> pong.complete(null));
            return pong;
        }

        @Override
        public void destroy() {
            closed(this);
        }

        void tell(String op, Map<String, Object> fields) {
            var control = new HashMap<>(fields);
            control.putAll(Map.of("op", op, "channel", channel));
            String frame = JSON.toJson(control);
            workers.soon(() -> events.text(this, frame));
        }

        void deliver(Message message) {
            batches.write(List.of(message.encode()), frame -> workers.soon(() -> events.binary(this, frame)));
        }

        void refuse(String why) {
            workers.soon(() -> events.lost(this, Faults.refusal(why)));
        }
    }
}
