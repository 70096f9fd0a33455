package example;

import dev.craftbus.MessageBus;
import dev.craftbus.SyncedCache;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import net.minestom.server.MinecraftServer;
import net.minestom.server.entity.Player;
import net.minestom.server.item.ItemStack;
import net.minestom.server.item.Material;

/** The part to copy: a hat picked on any server, or sold by the store, shows wherever its player is. */
final class Hats implements AutoCloseable {
    static final Map<String, Material> ITEMS = Map.of(
            "crown", Material.GOLDEN_HELMET,
            "dragon", Material.DRAGON_HEAD,
            "pumpkin", Material.CARVED_PUMPKIN);

    private final Database database;
    private final SyncedCache<String> selections;
    private final Map<Player, Runnable> pins = new ConcurrentHashMap<>();

    Hats(MessageBus bus, Database database) {
        this.database = database;
        selections = SyncedCache.<String>builder(bus, "selection-changed")
                .loadMany(database::readAll)
                .build();
        selections.onChange(change -> show(change.key()));
    }

    void join(Player player) {
        String uuid = player.getUuid().toString();
        pins.put(player, selections.pin(uuid));
        // A value that was held already, and is the same, fires no change.
        selections.get(uuid).thenRun(() -> show(uuid));
    }

    void quit(Player player) {
        Runnable release = pins.remove(player);
        if (release != null) release.run();
    }

    /** Saves off the game's thread, then tells every member, this one included. */
    CompletableFuture<Void> pick(UUID player, String hat) {
        String uuid = player.toString();
        return selections.update(uuid, () -> database.write(uuid, hat));
    }

    @Override
    public void close() {
        selections.close();
    }

    /** The cache calls from its own threads, so the player is touched on the next tick. */
    private void show(String uuid) {
        Player player = MinecraftServer.getConnectionManager().getOnlinePlayerByUuid(UUID.fromString(uuid));
        if (player == null) return;
        player.scheduleNextTick(_ -> {
            String hat = selections.peek(uuid).map(entry -> entry.value()).orElse("");
            ItemStack item = ITEMS.containsKey(hat) ? ItemStack.of(ITEMS.get(hat)) : ItemStack.AIR;
            if (item.equals(player.getHelmet())) return;
            player.setHelmet(item);
            player.sendMessage(item.isAir() ? "Your hat is off" : "You wear the " + hat);
        });
    }
}
