package example;

import dev.craftbus.MessageBus;
import dev.craftbus.SyncedCache;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.logging.Level;
import net.kyori.adventure.text.Component;
import org.bukkit.entity.Player;
import org.bukkit.event.EventHandler;
import org.bukkit.event.Listener;
import org.bukkit.event.player.PlayerJoinEvent;
import org.bukkit.event.player.PlayerQuitEvent;
import org.bukkit.plugin.java.JavaPlugin;

/** A cosmetic that any server may change, shown beside its player's name in the tab list. */
final class Hats implements Listener, AutoCloseable {
    private final Map<UUID, Runnable> pins = new ConcurrentHashMap<>();
    private final JavaPlugin plugin;
    private final Database database;
    private final SyncedCache<String> hats;

    Hats(JavaPlugin plugin, MessageBus bus, Database database) {
        this.plugin = plugin;
        this.database = database;
        hats = SyncedCache.<String>builder(bus, "hat-changed")
                .loadMany(database::readHats)
                .build();
        hats.onChange(change -> show(change.key()));
    }

    @EventHandler
    public void onJoin(PlayerJoinEvent event) {
        enter(event.getPlayer());
    }

    @EventHandler
    public void onQuit(PlayerQuitEvent event) {
        Runnable release = pins.remove(event.getPlayer().getUniqueId());
        if (release != null) release.run();
    }

    void enter(Player player) {
        String uuid = player.getUniqueId().toString();
        pins.put(player.getUniqueId(), hats.pin(uuid));
        // A hat that the cache already held fires no change.
        hats.get(uuid).thenRun(() -> show(uuid));
    }

    boolean pick(Player player, String[] words) {
        if (words.length != 1 || !words[0].matches("\\w{1,32}")) return false;
        String uuid = player.getUniqueId().toString();
        hats.update(uuid, () -> database.writeHat(uuid, words[0])).exceptionally(error -> {
            plugin.getLogger().log(Level.WARNING, "Could not save the hat of " + uuid, error);
            player.sendMessage(Component.text("Your hat could not be saved"));
            return null;
        });
        return true;
    }

    @Override
    public void close() {
        hats.close();
    }

    private void show(String uuid) {
        Player player = plugin.getServer().getPlayer(UUID.fromString(uuid));
        if (player == null) return;
        Runnable rename = () -> {
            String prefix = hats.peek(uuid)
                    .map(SyncedCache.Entry::value)
                    .map(hat -> "[" + hat + "] ")
                    .orElse("");
            player.playerListName(Component.text(prefix + player.getName()));
        };
        player.getScheduler().execute(plugin, rename, null, 1);
    }
}
