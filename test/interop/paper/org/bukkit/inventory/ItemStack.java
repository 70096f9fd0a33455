package org.bukkit.inventory;

import java.nio.charset.StandardCharsets;
import java.util.Collection;
import java.util.stream.Stream;

/** One item. Those whose name starts with "future" are from a newer Minecraft, and cannot be read. */
public final class ItemStack {
    public final String name;

    public ItemStack(String name) {
        this.name = name;
    }

    public static ItemStack empty() {
        return new ItemStack("");
    }

    public boolean isEmpty() {
        return name.isEmpty();
    }

    @Override
    public ItemStack clone() {
        return new ItemStack(name);
    }

    public static byte[] serializeItemsAsBytes(Collection<ItemStack> items) {
        return String.join(",", items.stream().map(item -> item.name).toList()).getBytes(StandardCharsets.UTF_8);
    }

    public static ItemStack[] deserializeItemsFromBytes(byte[] bytes) {
        String text = new String(bytes, StandardCharsets.UTF_8);
        if (text.contains("future")) throw new IllegalArgumentException("The item is from a newer version");
        return Stream.of(text.split(",", -1)).map(ItemStack::new).toArray(ItemStack[]::new);
    }
}
