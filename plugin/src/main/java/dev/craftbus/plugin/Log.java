package dev.craftbus.plugin;

import java.util.logging.Level;

/** The proxy's log, or standard output where there is no proxy. */
interface Log {
    void at(Level level, String line);
}
