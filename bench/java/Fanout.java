import dev.craftbus.Message;
import dev.craftbus.MessageBus;
import dev.craftbus.RelayLink;
import io.nats.client.Connection;
import io.nats.client.Nats;
import io.nats.client.Options;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Arrays;
import java.util.Scanner;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.function.Consumer;
import redis.clients.jedis.BinaryJedisPubSub;
import redis.clients.jedis.Jedis;
import redis.clients.jedis.Pipeline;

/** One publisher and its subscribers. It answers each command on its input with one figure. */
public final class Fanout {
    private static final String CHANNEL = "bench:sync";
    private static final String PAYLOAD = UUID.randomUUID().toString();
    private static final int SUBSCRIBERS = 8;
    private static final int BATCHES_IN_FLIGHT = 4;

    private interface Publisher {
        void publish(int count) throws Exception;
    }

    /** The peers keep the last type and origin, as the bus does, so that the comparison is of the transports. */
    private static final class Decoder {
        private byte[] header;
        private Message last;

        Message decode(byte[] data) {
            if (last == null || !Arrays.equals(header, 0, header.length, data, 0, header.length)) {
                last = Message.decode(data);
                header = Arrays.copyOf(data, data.length - PAYLOAD.length());
            }
            var payload = new String(data, header.length, PAYLOAD.length(), StandardCharsets.US_ASCII);
            return new Message(last.type(), last.origin(), payload);
        }
    }

    /** Subscribers count on their own, and meet only at the end of a batch. */
    private final class Subscriber implements Consumer<Message> {
        private int heard;
        private int slot;

        @Override
        public void accept(Message message) {
            if (message.payload().length() != PAYLOAD.length() || ++heard < batchSize) return;
            heard = 0;
            slot = (slot + 1) % BATCHES_IN_FLIGHT;
            if (finished.incrementAndGet(slot) % SUBSCRIBERS == 0) delivered.release();
        }
    }

    private final AtomicIntegerArray finished = new AtomicIntegerArray(BATCHES_IN_FLIGHT);
    private final Semaphore delivered = new Semaphore(0);
    private volatile int batchSize;
    private Publisher publisher;

    public static void main(String[] args) throws Exception {
        var fanout = new Fanout();
        fanout.publisher = switch (args[0]) {
            case "link" -> fanout.link(args[1]);
            case "jedis" -> fanout.jedis(URI.create(args[1]));
            default -> fanout.jnats(args[1]);
        };
        for (var commands = new Scanner(System.in); commands.hasNext(); ) {
            String command = commands.next();
            int count = commands.nextInt();
            int size = commands.nextInt();
            fanout.batchSize = size;
            System.out.println(
                    command.equals("flood")
                            ? fanout.flood(count / size / SUBSCRIBERS)
                            : fanout.timed(count, command.equals("call")));
        }
        System.exit(0);
    }

    /** Deliveries a second. */
    private double flood(int batches) throws Exception {
        long started = System.nanoTime();
        for (int batch = 0; batch < batches; batch++) {
            if (batch >= BATCHES_IN_FLIGHT) delivered.acquire();
            publisher.publish(batchSize);
        }
        delivered.acquire(Math.min(batches, BATCHES_IN_FLIGHT));
        return 1e9 * batches * batchSize * SUBSCRIBERS / (System.nanoTime() - started);
    }

    /** The median microseconds of one publish call, or from that call to the last subscriber's handler. */
    private double timed(int count, boolean callOnly) throws Exception {
        var nanos = new long[count];
        for (int i = 0; i < count; i++) {
            long started = System.nanoTime();
            publisher.publish(1);
            long returned = System.nanoTime();
            if ((i + 1) % batchSize == 0) delivered.acquire();
            nanos[i] = (callOnly ? returned : System.nanoTime()) - started;
        }
        Arrays.sort(nanos);
        return nanos[count / 2] / 1e3;
    }

    private Publisher link(String url) {
        var link = RelayLink.to(url, "bench");
        for (int id = 1; id <= SUBSCRIBERS; id++) {
            var bus = new MessageBus(link, CHANNEL, "m" + id);
            bus.subscribe("changed", new Subscriber()::accept);
            bus.register().join();
        }
        var bus = new MessageBus(link, CHANNEL, "m0");
        bus.register().join();
        return count -> {
            for (int i = 0; i < count; i++) bus.publish("changed", PAYLOAD);
        };
    }

    private Publisher jedis(URI url) {
        byte[] channel = CHANNEL.getBytes(StandardCharsets.US_ASCII);
        for (int id = 1; id <= SUBSCRIBERS; id++) {
            var subscribed = new CompletableFuture<Void>();
            var subscriber = new Subscriber();
            var decoder = new Decoder();
            var listener = new BinaryJedisPubSub() {
                @Override
                public void onSubscribe(byte[] name, int channels) {
                    subscribed.complete(null);
                }

                @Override
                public void onMessage(byte[] name, byte[] data) {
                    subscriber.accept(decoder.decode(data));
                }
            };
            new Thread(() -> new Jedis(url).subscribe(listener, channel)).start();
            subscribed.join();
        }
        var jedis = new Jedis(url);
        return count -> {
            if (count == 1) jedis.publish(channel, encode());
            else {
                try (Pipeline pipeline = jedis.pipelined()) {
                    for (int i = 0; i < count; i++) pipeline.publish(channel, encode());
                }
            }
        };
    }

    private Publisher jnats(String url) throws Exception {
        for (int id = 1; id <= SUBSCRIBERS; id++) {
            var subscriber = new Subscriber();
            var decoder = new Decoder();
            Connection connection = Nats.connect(url);
            connection
                    .createDispatcher(message -> subscriber.accept(decoder.decode(message.getData())))
                    .subscribe(CHANNEL);
            connection.flush(Duration.ofSeconds(5));
        }
        Connection connection = Nats.connect(Options.builder()
                .server(url)
                .maxMessagesInOutgoingQueue(100_000)
                .build());
        return count -> {
            for (int i = 0; i < count; i++) connection.publish(CHANNEL, encode());
        };
    }

    private static byte[] encode() {
        return new Message("changed", "m0", PAYLOAD).encode();
    }
}
