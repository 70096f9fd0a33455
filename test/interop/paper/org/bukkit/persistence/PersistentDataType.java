package org.bukkit.persistence;

public enum PersistentDataType {
    BOOLEAN
}
