import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import dev.craftbus.CraftbusException;
import dev.craftbus.Gap;
import dev.craftbus.Message;
import dev.craftbus.MessageBus;
import dev.craftbus.RelayLink;
import dev.craftbus.SyncedCache;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.logging.Handler;
import java.util.logging.Level;
import java.util.logging.LogRecord;
import java.util.logging.Logger;

/** Any number of Java members, behind the commands of test/support/driven.ts, as lines of JSON. */
public class Member {
    private static final Gson GSON = new GsonBuilder().serializeNulls().create();
    private static final Map<Integer, Member> MEMBERS = new HashMap<>();
    private static final Map<Level, String> LEVELS =
            Map.of(Level.SEVERE, "error", Level.WARNING, "warn", Level.INFO, "info");

    private final int number;
    private final MessageBus bus;
    private final Map<String, Runnable> responders = new HashMap<>();
    private SyncedCache<String> cache;
    private Path rows;

    public static void main(String[] args) throws IOException {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        System.out.println("started");
        for (String line; (line = input.readLine()) != null; ) {
            JsonObject command = JsonParser.parseString(line).getAsJsonObject();
            int call = command.get("call").getAsInt();
            start(command).whenComplete((value, error) -> print(outcome(call, value, error)));
        }
        System.exit(0);
    }

    private static CompletableFuture<?> start(JsonObject command) {
        int number = command.get("member").getAsInt();
        String name = command.get("name").getAsString();
        JsonArray args = command.getAsJsonArray("args");
        try {
            Object result = name.equals("open")
                    ? MEMBERS.put(number, new Member(number, args.get(0).getAsJsonObject()))
                    : MEMBERS.get(number).run(name, args);
            return result instanceof CompletableFuture<?> later ? later : CompletableFuture.completedFuture(result);
        } catch (Exception error) {
            return CompletableFuture.failedFuture(error);
        }
    }

    private static Map<String, Object> outcome(int call, Object value, Throwable error) {
        if (error == null) return value == null ? Map.of("call", call) : Map.of("call", call, "value", value);
        Throwable cause = error instanceof CompletionException ? error.getCause() : error;
        Object code = cause instanceof CraftbusException known
                ? known.code()
                : cause.getClass().getName();
        return Map.of("call", call, "code", code, "message", String.valueOf(cause.getMessage()));
    }

    /** In ASCII, since no charset can carry half of a surrogate pair. */
    private static void print(Map<String, Object> fields) {
        var line = new StringBuilder();
        for (char unit : GSON.toJson(fields).toCharArray()) {
            if (unit < 0x7f) line.append(unit);
            else line.append("\\u").append(Integer.toHexString(0x10000 | unit), 1, 5);
        }
        System.out.println(line);
    }

    private Member(int number, JsonObject options) throws Exception {
        this.number = number;
        RelayLink link = RelayLink.to(
                options.get("urls").getAsString(), options.get("token").getAsString());
        if (options.has("ca")) link = link.trusting(Path.of(options.get("ca").getAsString()));
        var builder = MessageBus.builder(
                link, options.get("channel").getAsString(), options.get("id").getAsString());
        if (options.has("track")) builder.track(options.get("track").getAsBoolean());
        bus = builder.logger(logger()).build();
        bus.subscribe("t", message -> event("t from " + message.origin() + ": " + message.payload()));
        bus.onReady(() -> event("ready"));
        bus.onJoin(id -> event("join " + id));
        bus.onLeave(id -> event("leave " + id));
        bus.onGap(gap -> event(describe(gap)));
    }

    private Object run(String name, JsonArray args) throws Exception {
        String[] text = GSON.fromJson(args, String[].class);
        switch (name) {
            case "register":
                return bus.register();
            case "unregister":
                if (cache != null) cache.close();
                // It blocks, and the relay that it waits for may be waiting for the next command.
                return CompletableFuture.runAsync(bus::unregister, task -> new Thread(task).start());
            case "connected":
                return bus.connected();
            case "members":
                return bus.members();
            case "publish":
                return bus.publish(text[0], text[1]);
            case "send":
                return bus.send(text[0], text[1], text[2]);
            case "request":
                return bus.request(text[0], text[1], text[2], timeout(text, 3));
            case "requestAll":
                return bus.requestAll(text[0], text[1], timeout(text, 2))
                        .thenApply(all -> Map.of("replies", all.replies(), "missing", all.missing()));
            case "respond":
                responders.put(text[0], bus.respond(text[0], request -> answer(text[1], request)));
                return null;
            case "stopResponding":
                responders.get(text[0]).run();
                return null;
            case "subscribeAndThrow":
                bus.subscribe(text[0], message -> answer("throw", message));
                return null;
            case "cache":
                rows = Path.of(text[0]);
                cache = SyncedCache.<String>builder(bus, "changed")
                        .load(key -> Files.readString(rowFile(key)))
                        .maxAge(Duration.ZERO)
                        .build();
                return null;
            case "pin":
                cache.pin(text[0]);
                return null;
            case "peek":
                return cache.peek(text[0])
                        .map(held -> Map.of("value", held.value(), "stale", held.stale()))
                        .orElse(null);
            case "update":
                return cache.update(text[0], () -> Files.writeString(rowFile(text[0]), text[1]));
            case "announceAll":
                cache.announceAll();
                return null;
            default:
                throw new IllegalArgumentException(name);
        }
    }

    private Path rowFile(String key) {
        return rows.resolve(HexFormat.of().formatHex(key.getBytes(StandardCharsets.UTF_8)));
    }

    private static Duration timeout(String[] args, int at) {
        return Duration.ofMillis(args.length > at ? Long.parseLong(args[at]) : 60_000);
    }

    private static String answer(String how, Message request) {
        return switch (how) {
            case "echo" -> request.origin() + ":" + request.payload();
            case "large" -> "x".repeat(30_000);
            default -> throw new IllegalStateException("no such player");
        };
    }

    private static String describe(Gap gap) {
        return "gap "
                + gap.reason().name().toLowerCase(Locale.ROOT).replace('_', '-')
                + (gap.origin().isEmpty() ? "" : " from " + gap.origin())
                + (gap.type().isEmpty() ? "" : " of " + gap.type());
    }

    private void event(String text) {
        print(Map.of("member", number, "event", text));
    }

    private Logger logger() {
        Logger logger = Logger.getAnonymousLogger();
        logger.setUseParentHandlers(false);
        logger.addHandler(new Handler() {
            @Override
            public void publish(LogRecord record) {
                print(Map.of("member", number, "log", LEVELS.get(record.getLevel()) + ": " + record.getMessage()));
            }

            @Override
            public void flush() {}

            @Override
            public void close() {}
        });
        return logger;
    }
}
