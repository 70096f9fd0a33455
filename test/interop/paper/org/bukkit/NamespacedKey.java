package org.bukkit;

public record NamespacedKey(String namespace, String key) {}
