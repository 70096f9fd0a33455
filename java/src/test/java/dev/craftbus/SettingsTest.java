package dev.craftbus;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_16LE;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.craftbus.internal.settings.Settings;
import java.io.IOException;
import java.io.StringReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.security.KeyStore;
import java.security.cert.X509Certificate;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import javax.net.ssl.TrustManagerFactory;
import javax.net.ssl.X509TrustManager;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

class SettingsTest {
    private static final String PLAIN = "url=ws://relay:25580\ntoken=secret\nserver-id=gäme\n";
    private static final String READ = "[ws://relay:25580] secret gäme";

    private Path file;

    @BeforeEach
    void place(@TempDir Path folder) {
        file = folder.resolve("craftbus.properties");
    }

    private String read(Map<String, String> environment) {
        var settings = new Settings(file, environment);
        return settings.link().urls + " " + settings.link().token + " " + settings.serverId();
    }

    private void fails(String text, Map<String, String> environment, String expected) throws IOException {
        if (text != null) Files.writeString(file, text);
        Throwable error = assertThrows(IllegalStateException.class, () -> read(environment));
        assertTrue(error.getMessage().contains(expected.replace("FILE", file.toString())), error.getMessage());
        for (; error != null; error = error.getCause())
            assertFalse(error.toString().contains("secret"), error.toString());
    }

    @Test
    void itIsReadHoweverItWasTypedOrSaved() throws IOException {
        for (byte[] saved : List.of(
                PLAIN.getBytes(UTF_8),
                PLAIN.getBytes(ISO_8859_1),
                ("\uFEFF" + PLAIN.replace("\n", " \t\r\n")).getBytes(UTF_8),
                ("\uFEFF" + PLAIN.replace("\n", "\r\n")).getBytes(UTF_16LE),
                "# in C:\\users\\\n  url = \"ws://relay:25580\" # ours\ntoken: 'secret' \nserver-id=“gäme”"
                        .getBytes(UTF_8),
                "url=ws://relay:25580 # ours\ntoken=\u00a0secret\u00a0\nserver-id gäme\nca-file=".getBytes(UTF_8))) {
            Files.write(file, saved);
            assertEquals(READ, read(Map.of()));
        }
    }

    @Test
    void aWindowsPathSurvivesWhetherItWasTypedOrAProgramEscapedIt() throws IOException {
        for (String path : List.of("C:\\users\\new\\tls 1\\root.pem", "\\\\nas\\certs\\ca.pem", "certs\\")) {
            String tried = "Cannot read the CA file " + file.resolveSibling(path);
            fails("ca-file=" + path + "\n" + PLAIN, Map.of(), tried);
            var properties = new Properties();
            properties.load(new StringReader(PLAIN));
            properties.put("ca-file", path);
            try (var output = Files.newOutputStream(file)) {
                properties.store(output, null);
            }
            fails(null, Map.of(), tried);
        }
    }

    @Test
    void theEnvironmentOverridesItUnlessItIsBlank() throws IOException {
        var all = Map.of("CRAFTBUS_URL", "wss://b:2", "CRAFTBUS_TOKEN", "other\n", "CRAFTBUS_SERVER_ID", "hub");
        assertEquals("[wss://b:2] other hub", read(all));
        Files.writeString(file, PLAIN);
        assertEquals("[wss://b:2] other hub", read(all));
        assertEquals(READ, read(Map.of("CRAFTBUS_TOKEN", " ")));
    }

    @Test
    void theCaFileIsFoundBesideIt() throws Exception {
        var roots = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        roots.init((KeyStore) null);
        X509Certificate ca = ((X509TrustManager) roots.getTrustManagers()[0]).getAcceptedIssuers()[0];
        Files.write(file.resolveSibling("ca.crt"), ca.getEncoded());
        Files.writeString(file, PLAIN + "ca-file=ca.crt");
        assertNotNull(new Settings(file, Map.of()).link().tls);
    }

    @Test
    void anErrorNamesTheFileAndTheKeyAndNeverTheToken() throws IOException {
        Map<String, String> none = Map.of();
        fails(null, none, "FILE does not exist");
        fails(PLAIN.replace("gäme", ""), none, "FILE has no server-id. Add it, or set CRAFTBUS_SERVER_ID");
        fails(PLAIN.replace("server-id", "server_id"), none, "FILE, line 3: server_id is not a setting");
        fails(PLAIN.replace("token", "tokn"), none, "FILE, line 2: tokn is not a setting");
        fails(PLAIN.replace("token=", "token=\n"), none, "FILE, line 3: this is not a setting");
        fails(PLAIN + "secret==", none, "FILE, line 4: this is not a setting");
        fails(PLAIN.replace("secret", "my secret"), none, "FILE, line 2: token is wrong");
        fails(PLAIN.replace("25580", "1?token=secret"), none, "FILE, line 1: url is wrong");
        fails(PLAIN + "ca-file=absent.pem", none, "FILE, line 4: ca-file is wrong. Cannot read");
        fails(PLAIN + "ca-file=craftbus.properties", none, "does not hold a PEM certificate");
        fails(PLAIN, Map.of("CRAFTBUS_URL", "secret"), "CRAFTBUS_URL, which overrides url in FILE, is wrong");
        fails("#".repeat(70_000), none, "Cannot read FILE: it is over 64 KiB");
    }

    @Test
    void aCommentInAnotherStyleIsNeverTakenIntoTheValue() throws IOException {
        for (String id : List.of("game-1 ; lobby", "game-1\t;lobby", "game-1 // lobby", "\"game-1\" ; lobby"))
            fails(PLAIN.replace("gäme", id), Map.of(), "FILE, line 3: a comment starts with #");
        Files.writeString(file, PLAIN.replace("gäme", "'a ; b' # one; two").replace("secret", "se;c//ret # a ; b"));
        assertEquals("[ws://relay:25580] se;c//ret a ; b", read(Map.of()));
    }

    @Test
    void aKeyWithTwoValuesNamesBothLines() throws IOException {
        fails(PLAIN + "server-id=hub", Map.of(), "FILE, line 4: server-id is also set on line 3");
        fails(PLAIN + "\ntoken=other-secret", Map.of(), "FILE, line 5: token is also set on line 2");
        fails(PLAIN + "token=", Map.of(), "FILE, line 4: token is also set on line 2");
        Files.writeString(file, "token=\n" + PLAIN + PLAIN);
        assertEquals(READ, read(Map.of()));
    }

    @Test
    void aLineIsContinuedAsInAnyPropertiesFile() throws IOException {
        for (String urls : List.of("ws://a:1,\\\n    ws://b:2, \\\r\n\tc:3", "\\\n ws://a:1,\\ \n b:2,ws://\\\nc:3")) {
            Files.writeString(file, "# a comment \\\n" + PLAIN.replace("ws://relay:25580", urls));
            assertEquals("[ws://a:1, ws://b:2, ws://c:3] secret gäme", read(Map.of()));
        }
        fails("url=ws://a:1,\\\nws://b:2\ntokn=secret", Map.of(), "FILE, line 3: tokn is not a setting");
    }

    /** A pattern that backtracks takes minutes over these. */
    @Test
    @Timeout(value = 20, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
    void longRunsOfSpacesOrQuotesAreReadInOnePass() throws IOException {
        String spaces = " ".repeat(64_000);
        for (int round = 0; round < 10; round++) {
            Files.writeString(file, PLAIN.replace("gäme", "a" + spaces + "b"));
            assertEquals(64_002, new Settings(file, Map.of()).serverId().length());
            fails(PLAIN.replace("25580", "1" + spaces + "2"), Map.of(), "FILE, line 1: url is wrong");
            for (String token : List.of("a" + spaces + "b", "'a'" + spaces + "b", "' ".repeat(32_000) + "b"))
                fails(PLAIN.replace("secret", token), Map.of(), "FILE, line 2: token is wrong");
        }
    }

    @Test
    @Timeout(value = 20, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
    void whatIsNotAPlainFileIsNamedAndNeverRead() throws Exception {
        Path pipe = file.resolveSibling("pipe");
        assertEquals(0, new ProcessBuilder("mkfifo", pipe.toString()).start().waitFor());
        for (String path :
                List.of("/dev/zero", pipe.toString(), file.getParent().toString()))
            fails(
                    PLAIN + "ca-file=" + path,
                    Map.of(),
                    "FILE, line 4: ca-file is wrong. Cannot read the CA file " + path + ": it is not a plain file");
        Files.move(pipe, file, StandardCopyOption.REPLACE_EXISTING);
        fails(null, Map.of(), "Cannot read FILE: it is not a plain file");
    }

    @Test
    void theyAreAbsentOnlyWithNoFileAndNoVariable() throws IOException {
        assertTrue(new Settings(file, Map.of("CRAFTBUS_URL", " ", "PATH", "/bin")).areAbsent());
        assertFalse(new Settings(file, Map.of("CRAFTBUS_SERVER_ID", "hub")).areAbsent());
        Files.createSymbolicLink(file, file.resolveSibling("unmounted"));
        fails(null, Map.of(), "Cannot read FILE");
        Files.writeString(file, "");
        assertFalse(new Settings(file, Map.of()).areAbsent());
    }
}
