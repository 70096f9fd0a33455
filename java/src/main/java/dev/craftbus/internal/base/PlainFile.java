package dev.craftbus.internal.base;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;

/** Reads a file that an admin names. A pipe would block the server's start, and a device may never end. */
public final class PlainFile {
    private PlainFile() {}

    public static byte[] read(Path file, int maxKib) throws IOException {
        var attributes = Files.readAttributes(file, BasicFileAttributes.class);
        if (!attributes.isRegularFile()) throw new IOException("it is not a plain file");
        if (attributes.size() > maxKib * 1024L) throw new IOException("it is over " + maxKib + " KiB");
        return Files.readAllBytes(file);
    }

    /** The JDK's own errors often hold only the path, and say the rest by their class. */
    public static String why(IOException error) {
        return error.getClass() == IOException.class ? error.getMessage() : error.toString();
    }
}
