package org.bukkit.inventory;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;

/** Slots, where null is empty. {@code touch} throws on any thread but the owner's. */
public class Inventory {
    private static final int STORAGE_SLOTS = 36;

    private final ItemStack[] slots;
    private final Runnable touch;

    public Inventory(int size, Runnable touch) {
        slots = new ItemStack[size];
        this.touch = touch;
    }

    public ItemStack[] getContents() {
        touch.run();
        return slots.clone();
    }

    public ItemStack getItem(int slot) {
        return getContents()[slot];
    }

    public void setItem(int slot, ItemStack item) {
        touch.run();
        slots[slot] = item;
    }

    /** Returns what does not fit. */
    public Map<Integer, ItemStack> addItem(ItemStack item) {
        int free = Arrays.asList(getContents()).indexOf(null);
        if (free < 0 || free >= STORAGE_SLOTS) return Map.of(0, item);
        setItem(free, item);
        return Map.of();
    }

    public void clear() {
        touch.run();
        Arrays.fill(slots, null);
    }

    public List<ItemStack> items() {
        return Stream.of(getContents()).filter(Objects::nonNull).toList();
    }
}
