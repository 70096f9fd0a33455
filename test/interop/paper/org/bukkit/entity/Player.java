package org.bukkit.entity;

import java.nio.charset.StandardCharsets;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import net.kyori.adventure.text.Component;
import net.kyori.adventure.text.TextComponent;
import org.bukkit.NamespacedKey;
import org.bukkit.Scheduler;
import org.bukkit.Server;
import org.bukkit.command.CommandSender;
import org.bukkit.event.inventory.InventoryCloseEvent;
import org.bukkit.event.player.PlayerJoinEvent;
import org.bukkit.event.player.PlayerQuitEvent;
import org.bukkit.inventory.CraftingInventory;
import org.bukkit.inventory.Inventory;
import org.bukkit.inventory.ItemStack;
import org.bukkit.persistence.PersistentDataType;

/** As on Folia, a player has a thread of their own, and any other that touches them throws, unless the server has stopped. */
public final class Player implements CommandSender {
    /** What Paper keeps of a player in the world's folder. */
    public record File(ItemStack[] items, Set<NamespacedKey> marks) {}

    public record Marks(Set<NamespacedKey> keys) {
        public boolean has(NamespacedKey key) {
            return keys.contains(key);
        }

        public void set(NamespacedKey key, PersistentDataType type, boolean value) {
            keys.add(key);
        }

        public void remove(NamespacedKey key) {
            keys.remove(key);
        }
    }

    public record View(Inventory getTopInventory) {}

    public final List<String> chat = new CopyOnWriteArrayList<>();
    private final Server server;
    private final String name;
    private final Scheduler scheduler = new Scheduler();
    private final Inventory inventory = new Inventory(43, this::touch);
    private final Marks marks = new Marks(new HashSet<>());
    private Inventory top = new CraftingInventory(this::touch);
    private ItemStack cursor;
    private String listName;

    public Player(Server server, String name) {
        this.server = server;
        this.name = name;
        listName = name;
    }

    public UUID getUniqueId() {
        return UUID.nameUUIDFromBytes(name.getBytes(StandardCharsets.UTF_8));
    }

    @Override
    public String getName() {
        return name;
    }

    @Override
    public void sendMessage(Component message) {
        chat.add(((TextComponent) message).content());
    }

    public Scheduler getScheduler() {
        return scheduler;
    }

    public void playerListName(Component next) {
        touch();
        listName = ((TextComponent) next).content();
    }

    public String listName() {
        return listName;
    }

    public Inventory getInventory() {
        return inventory;
    }

    public View getOpenInventory() {
        return new View(top);
    }

    public void openChest() {
        top = new Inventory(27, this::touch);
    }

    public ItemStack getItemOnCursor() {
        touch();
        return Objects.requireNonNullElse(cursor, ItemStack.empty());
    }

    public void setItemOnCursor(ItemStack item) {
        touch();
        cursor = item;
    }

    public Marks getPersistentDataContainer() {
        touch();
        return marks;
    }

    public void dropItem(ItemStack item) {
        touch();
        if (!item.isEmpty()) server.ground.add(item.name);
    }

    public void saveData() {
        server.files.put(name, new File(inventory.getContents(), Set.copyOf(marks.keys)));
    }

    public void join() {
        File file = server.files.getOrDefault(name, new File(new ItemStack[0], Set.of()));
        for (int slot = 0; slot < file.items.length; slot++) inventory.setItem(slot, file.items[slot]);
        marks.keys.addAll(file.marks);
        server.online.put(name, this);
        server.fire(new PlayerJoinEvent(this));
    }

    public void kick(Component reason) {
        server.kicks.add(name + ": " + ((TextComponent) reason).content());
        quit();
    }

    /** In Paper's order: a container closes and drops the cursor's item, and only then is there a quit event. */
    public void quit() {
        if (!(top instanceof CraftingInventory)) {
            server.fire(new InventoryCloseEvent(this, InventoryCloseEvent.Reason.DISCONNECT));
            dropLoose();
        }
        server.fire(new PlayerQuitEvent(this));
        dropLoose();
        saveData();
        scheduler.retire();
        server.online.remove(name);
    }

    private void dropLoose() {
        dropItem(getItemOnCursor());
        setItemOnCursor(null);
        top.items().forEach(this::dropItem);
        top.clear();
    }

    private void touch() {
        if (!scheduler.isCurrent() && !server.isStopped)
            throw new IllegalStateException(name + " was touched off their thread");
    }
}
