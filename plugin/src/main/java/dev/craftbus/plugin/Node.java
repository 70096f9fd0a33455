package dev.craftbus.plugin;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Finds the Node that runs the relay: the one that the admin names, or one on the PATH, or a download. */
final class Node {
    private static final int OLDEST_MAJOR = 20, OLDEST_MINOR = 20;
    private static final Pattern VERSION = Pattern.compile("(?m)^v(\\d+)\\.(\\d+)\\.");
    private static final int ANSWER_SECONDS = 30;

    private Node() {}

    static String find(Settings settings, Path folder, Log log) throws CannotStart, InterruptedException {
        String nameOne = "set node in " + settings.file() + " to the path of Node 20.20 or later";
        if (!settings.node().isEmpty()) {
            boolean isPath = settings.node().matches(".*[/\\\\].*");
            String named = isPath ? folder.resolve(settings.node()).toString() : settings.node();
            Optional<String> fault = faultOf(named);
            if (fault.isEmpty()) return named;
            throw new CannotStart("Cannot use " + named + ": " + fault.get() + ". Leave node empty, or " + nameOne);
        }
        if (faultOf("node").isEmpty()) return "node";
        String own = NodeDownload.forThisSystem(settings.nodeMirror(), nameOne)
                .into(folder.resolve("node"), log)
                .toString();
        Optional<String> fault = faultOf(own);
        if (fault.isEmpty()) return own;
        throw new CannotStart("Cannot run " + own + ": " + fault.get() + ". This host may forbid programs in that"
                + " folder (noexec), or its system may be too old. Ask the host to allow it or to install Node, or "
                + nameOne);
    }

    private static Optional<String> faultOf(String program) throws InterruptedException {
        Process process = null;
        try {
            process = new ProcessBuilder(program, "--version")
                    .redirectErrorStream(true)
                    .start();
            if (!process.waitFor(ANSWER_SECONDS, TimeUnit.SECONDS)) return Optional.of("it does not say its version");
            var output = process.getInputStream();
            String said = new String(output.readNBytes(Math.min(300, output.available())), StandardCharsets.UTF_8);
            Matcher version = VERSION.matcher(said);
            if (!version.find())
                return Optional.of(
                        "it said \"" + said.replaceAll("\\p{Cc}+", " ").strip() + "\"");
            int major = Integer.parseInt(version.group(1)), minor = Integer.parseInt(version.group(2));
            boolean isNewEnough = major > OLDEST_MAJOR || (major == OLDEST_MAJOR && minor >= OLDEST_MINOR);
            return isNewEnough
                    ? Optional.empty()
                    : Optional.of("it is Node " + major + "." + minor + ", which is too old");
        } catch (IOException error) {
            return Optional.of((error.getCause() == null ? error : error.getCause()).getMessage());
        } finally {
            if (process != null) process.destroyForcibly();
        }
    }
}
