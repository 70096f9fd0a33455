package dev.craftbus.internal.socket;

import dev.craftbus.internal.base.Log;
import java.io.IOException;
import java.io.InputStream;
import java.net.Socket;
import java.net.URI;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.net.ssl.SNIHostName;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.SSLSocketFactory;
import org.java_websocket.handshake.ClientHandshakeBuilder;
import org.java_websocket.handshake.HandshakeImpl1Client;

/** The steps from a URL to a WebSocket. They block, until they end or their socket is closed. */
public final class Handshake {
    private static final int MAX_HEAD_BYTES = 64 << 10;
    private static final Pattern STATUS = Pattern.compile("HTTP/\\S+ (\\d{3})");

    /** The head of a response. The library would drop the headers of one that is not 101, and they say why. */
    record Answer(String head) {
        /** 0 if it is not HTTP. */
        int status() {
            Matcher line = STATUS.matcher(head);
            return line.lookingAt() ? Integer.parseInt(line.group(1)) : 0;
        }

        Optional<String> header(String name) {
            return head.lines()
                    .filter(line -> line.regionMatches(true, 0, name + ":", 0, name.length() + 1))
                    .map(line -> line.substring(name.length() + 1).strip())
                    .findFirst();
        }
    }

    private Handshake() {}

    public static boolean isSecure(URI url) {
        return url.getScheme().equalsIgnoreCase("wss");
    }

    static int port(URI url) {
        if (url.getPort() >= 0) return url.getPort();
        return isSecure(url) ? 443 : 80;
    }

    /** Returns the socket to use: the plain one, or TLS over it, with the certificate and host name checked. */
    static Socket connect(Tcp tcp, URI url, SSLContext tls) throws IOException {
        String host = url.getHost().replaceAll("[\\[\\]]", "");
        Socket plain = tcp.connect(host, port(url));
        if (!isSecure(url)) return plain;
        SSLSocketFactory factory =
                tls == null ? (SSLSocketFactory) SSLSocketFactory.getDefault() : tls.getSocketFactory();
        var secure = (SSLSocket) factory.createSocket(plain, host, plain.getPort(), true);
        SSLParameters parameters = secure.getSSLParameters();
        parameters.setEndpointIdentificationAlgorithm("HTTPS");
        // The JDK names only a host that has a dot, and a front may need the name to pick its certificate.
        if (host.matches("[\\w-]+")) parameters.setServerNames(List.of(new SNIHostName(host)));
        secure.setSSLParameters(parameters);
        secure.startHandshake();
        return secure;
    }

    static ClientHandshakeBuilder request(RelaySocket.Dial dial, String token) {
        URI url = URI.create(dial.url().toASCIIString());
        String name = URLEncoder.encode(Log.clip(dial.serverId(), 200), StandardCharsets.UTF_8);
        var request = new HandshakeImpl1Client();
        request.setResourceDescriptor(url.getRawPath().isEmpty() ? "/" : url.getRawPath());
        request.put("Host", url.getRawAuthority());
        request.put("User-Agent", "craftbus-java");
        request.put("Authorization", "Bearer " + token);
        request.put("craftbus-name", name.replace("+", "%20"));
        request.put("craftbus-client", dial.client());
        request.put("craftbus-channel", dial.channel());
        return request;
    }

    /** Reads no byte past the head, and stops at the first that shows that this is not HTTP. */
    static Answer readAnswer(InputStream input) throws IOException {
        var head = new StringBuilder();
        for (int next; head.length() < MAX_HEAD_BYTES && (next = input.read()) >= 0; ) {
            head.append((char) next);
            if (head.length() <= 5 && !"HTTP/".startsWith(head.toString())) break;
            if (head.indexOf("\r\n\r\n", head.length() - 4) >= 0) break;
        }
        return new Answer(head.toString());
    }
}
