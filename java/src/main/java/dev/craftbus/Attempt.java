package dev.craftbus;

/** What became of a message. Only {@code UNSENT} is worth another try. */
enum Attempt {
    SENT,
    UNSENT,
    REFUSED
}
