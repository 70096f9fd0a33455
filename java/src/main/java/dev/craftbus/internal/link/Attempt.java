package dev.craftbus.internal.link;

/** What became of a message. Only {@code UNSENT} is worth another try. */
public enum Attempt {
    SENT,
    UNSENT,
    REFUSED
}
