package dev.craftbus.plugin;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.StringReader;
import java.net.HttpURLConnection;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.time.Duration;
import java.util.HexFormat;
import java.util.Locale;
import java.util.Properties;
import java.util.logging.Level;
import java.util.zip.GZIPInputStream;
import org.apache.commons.compress.archivers.tar.TarArchiveInputStream;

/** One file of an official Node release. Nothing of it is unpacked or run unless it has the SHA-256 that the jar holds. */
record NodeDownload(String version, String url, String sha256, String nameOne) {
    private static final int SILENCE_MS = 30_000;
    private static final Duration MAX_TIME = Duration.ofHours(1);
    private static final long MAX_BYTES = 256L << 20;

    /** @param nameOne how the admin can name another Node, for an error's message */
    static NodeDownload forThisSystem(String mirror, String nameOne) throws CannotStart {
        var releases = new Properties();
        try {
            releases.load(new StringReader(Resources.text("node-release.properties")));
        } catch (IOException error) {
            throw new CannotStart(error.getMessage());
        }
        String system = system();
        if (!releases.containsKey(system)) {
            throw new CannotStart("Node has no official release for this system, which is " + system + ". Install Node,"
                    + " or on a panel choose a Java image that is not Alpine, or " + nameOne);
        }
        String version = releases.getProperty("version");
        String file = system.startsWith("win") ? system + "/node.exe" : "node-" + version + "-" + system + ".tar.gz";
        String url = mirror.replaceFirst("/+$", "") + "/" + version + "/" + file;
        return new NodeDownload(version, url, releases.getProperty(system), nameOne);
    }

    /** As Node's releases name it, such as linux-x64. */
    private static String system() {
        String os = System.getProperty("os.name").toLowerCase(Locale.ROOT);
        String arch =
                System.getProperty("os.arch").replaceAll("amd64|x86_64", "x64").replace("aarch64", "arm64");
        if (Files.exists(Path.of("/etc/alpine-release"))) return "alpine-" + arch;
        return (os.startsWith("windows") ? "win" : os.startsWith("mac") ? "darwin" : os) + "-" + arch;
    }

    /** Returns the program, which is downloaded unless {@code folder} has it already. */
    Path into(Path folder, Log log) throws CannotStart {
        boolean isBare = url.endsWith(".exe");
        Path program = folder.resolve("node-" + version + (isBare ? ".exe" : ""));
        if (Files.exists(program)) return program;
        log.at(
                Level.INFO,
                "The relay runs on Node. Downloading Node " + version + " once, from " + url + " into " + folder);
        Path archive = folder.resolve("download.part");
        Path unpacked = isBare ? archive : folder.resolve("node.part");
        try {
            Files.createDirectories(folder);
            if (!fetch(archive, log).equals(sha256)) {
                throw new CannotStart("The file from " + url
                        + " does not have the SHA-256 of the official release, so it"
                        + " was deleted. Something on the way has altered it. Try another node-mirror, or " + nameOne);
            }
            if (!isBare) unpack(archive, unpacked);
            unpacked.toFile().setExecutable(true);
            Files.move(unpacked, program, StandardCopyOption.ATOMIC_MOVE);
            log.at(Level.INFO, "Node " + version + " is downloaded, and its SHA-256 is right");
            return program;
        } catch (IOException | IllegalArgumentException error) {
            throw new CannotStart("Cannot download Node from " + url + " (" + error + "). Check that this host reaches"
                    + " that address and has 250 MB of disk free, or set another node-mirror, or " + nameOne);
        } finally {
            // What else is there is a part of a download, or the Node of an earlier jar.
            var files = folder.toFile().listFiles(file -> !file.toPath().equals(program));
            if (files != null) for (var file : files) if (file.getName().matches("node-v.*|.*\\.part")) file.delete();
        }
    }

    /** Returns the file's SHA-256. */
    private String fetch(Path file, Log log) throws IOException {
        var connection = (HttpURLConnection) URI.create(url).toURL().openConnection();
        connection.setConnectTimeout(SILENCE_MS);
        connection.setReadTimeout(SILENCE_MS);
        if (connection.getResponseCode() != 200) throw new IOException("HTTP " + connection.getResponseCode());
        long size = connection.getContentLengthLong(), received = 0, started = System.nanoTime();
        long step = size > 0 ? Math.max(1, size / 10) : 5 << 20;
        MessageDigest digest = newDigest();
        try (InputStream input = connection.getInputStream();
                OutputStream output = Files.newOutputStream(file)) {
            byte[] chunk = new byte[64 << 10];
            for (int count; (count = input.read(chunk)) >= 0; ) {
                output.write(chunk, 0, count);
                digest.update(chunk, 0, count);
                received += count;
                if (received > MAX_BYTES) throw new IOException("it is over 256 MB");
                if (System.nanoTime() - started > MAX_TIME.toNanos()) throw new IOException("it took over an hour");
                if (received / step > (received - count) / step)
                    log.at(
                            Level.INFO,
                            "Downloading Node: " + (size > 0 ? received * 100 / size + "%" : (received >> 20) + " MB"));
            }
        }
        if (received < size) throw new IOException("it was cut off after " + received + " of " + size + " bytes");
        return HexFormat.of().formatHex(digest.digest());
    }

    private static void unpack(Path archive, Path program) throws IOException {
        try (InputStream file = Files.newInputStream(archive);
                var tar = new TarArchiveInputStream(new GZIPInputStream(file, 64 << 10))) {
            for (var entry = tar.getNextEntry(); entry != null; entry = tar.getNextEntry()) {
                if (!entry.getName().matches("[^/]+/bin/node")) continue;
                Files.copy(tar, program, StandardCopyOption.REPLACE_EXISTING);
                return;
            }
        }
        throw new IOException("it holds no bin/node");
    }

    private static MessageDigest newDigest() throws IOException {
        try {
            return MessageDigest.getInstance("SHA-256");
        } catch (NoSuchAlgorithmException error) {
            throw new IOException(error);
        }
    }
}
