package dev.craftbus.internal.bus;

import dev.craftbus.Gap;
import dev.craftbus.Message;
import dev.craftbus.MessageBus;
import dev.craftbus.internal.base.Listeners;
import dev.craftbus.internal.base.Log;
import dev.craftbus.internal.wire.Reserved;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;

/** What a user has attached to a bus. It outlasts each registration. */
public final class Handlers {
    public final Listeners<Gap> gap;
    public final Listeners<Void> ready;
    public final Listeners<String> join;
    public final Listeners<String> leave;
    private final Map<String, MessageBus.AsyncRequestHandler> responders = new ConcurrentHashMap<>();
    private final List<Watcher> watchers = new CopyOnWriteArrayList<>();
    private final Map<String, Listeners<Message>> subscribers = new ConcurrentHashMap<>();
    private final Log log;

    Handlers(Log log) {
        this.log = log;
        gap = new Listeners<>("A gap listener", log);
        ready = new Listeners<>("A ready listener", log);
        join = new Listeners<>("A join listener", log);
        leave = new Listeners<>("A leave listener", log);
    }

    public Runnable subscribe(String type, MessageBus.MessageHandler handler) {
        return subscribers
                .computeIfAbsent(Reserved.requireUserType(type), key -> new Listeners<>("Handler for " + key, log))
                .add(handler::handle);
    }

    /** It stays true once the type has had one. */
    boolean hasSubscribers(String type) {
        return subscribers.containsKey(type);
    }

    void runSubscribers(Message message) {
        subscribers.get(message.type()).run(message);
    }

    /** Returns the undo. {@code changed} runs whenever the request types do. */
    Runnable respond(String type, MessageBus.AsyncRequestHandler handler, Runnable changed) {
        if (responders.putIfAbsent(Reserved.requireUserType(type), handler) != null)
            throw new IllegalArgumentException("Requests of type " + type + " already have a handler");
        changed.run();
        return () -> {
            if (responders.remove(type, handler)) changed.run();
        };
    }

    /** Null if there is none. */
    MessageBus.AsyncRequestHandler responderOf(String type) {
        return responders.get(type);
    }

    Collection<String> requestTypes() {
        return new TreeSet<>(responders.keySet());
    }

    Runnable watch(Watcher watcher) {
        watchers.add(watcher);
        return () -> watchers.remove(watcher);
    }

    void tellWatchers(Consumer<Watcher> event) {
        watchers.forEach(event);
    }
}
