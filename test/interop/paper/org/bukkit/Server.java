package org.bukkit;

import java.lang.reflect.Method;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.bukkit.entity.Player;
import org.bukkit.event.EventHandler;
import org.bukkit.event.Listener;
import org.bukkit.plugin.java.JavaPlugin;

public final class Server {
    public final Map<String, Player> online = new ConcurrentHashMap<>();
    public final Map<String, Player.File> files = new ConcurrentHashMap<>();
    public final List<String> ground = new CopyOnWriteArrayList<>();
    public final List<String> kicks = new CopyOnWriteArrayList<>();
    public volatile boolean isStopped;
    private final List<Listener> listeners = new CopyOnWriteArrayList<>();
    private final Scheduler global = new Scheduler();

    public Server getPluginManager() {
        return this;
    }

    public void registerEvents(Listener listener, JavaPlugin plugin) {
        listeners.add(listener);
    }

    public Scheduler getGlobalRegionScheduler() {
        return global;
    }

    public Collection<Player> getOnlinePlayers() {
        return online.values();
    }

    public Player getPlayer(UUID id) {
        return getOnlinePlayers().stream()
                .filter(player -> player.getUniqueId().equals(id))
                .findAny()
                .orElse(null);
    }

    /** A server that has stopped has disabled its plugins. */
    public void fire(Object event) {
        if (isStopped) return;
        for (Listener listener : listeners)
            for (Method method : listener.getClass().getMethods())
                if (method.isAnnotationPresent(EventHandler.class) && method.getParameterTypes()[0].isInstance(event))
                    call(method, listener, event);
    }

    private static void call(Method method, Listener listener, Object event) {
        try {
            method.setAccessible(true);
            method.invoke(listener, event);
        } catch (ReflectiveOperationException error) {
            throw new IllegalStateException(error);
        }
    }
}
