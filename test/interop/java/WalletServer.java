import static java.util.concurrent.CompletableFuture.completedFuture;

import dev.craftbus.*;
import java.io.*;
import java.sql.*;
import java.util.*;
import java.util.concurrent.*;

/** The Java counterpart of ../wallet-server.ts. A fifth argument is its pool's autocommit, and a sixth names an old driver. */
public class WalletServer {
    static final Map<String, CompletableFuture<Lease<String>>> VISITS = new HashMap<>();
    static final Map<String, CompletableFuture<Void>> LETTERS = new HashMap<>();
    static Leases<String> wallets;

    public static void main(String[] args) throws IOException {
        var bus = LeaseServer.connect(args);
        wallets = Leases.<String>builder(bus, LeaseServer.POOL, "wallet")
                .load((transaction, player) ->
                        LeaseServer.loadItems(transaction, player).replaceFirst("^$", "0"))
                .save(LeaseServer::saveItems)
                .executor(LeaseServer.GAME)
                .build();
        bus.register().join();
        LeaseServer.answerCalls(WalletServer::run);
    }

    static CompletableFuture<?> run(String[] words) {
        return switch (words[1]) {
            case "acquire" -> {
                VISITS.put(words[2], wallets.acquire(words[4]));
                yield VISITS.get(words[2]).thenAccept(WalletServer::receive);
            }
            case "pay" ->
                VISITS.get(words[2]).thenComposeAsync(lease -> pay(lease, words[3], words[4]), LeaseServer.GAME);
            case "quit" -> VISITS.get(words[2]).thenComposeAsync(Lease::release, LeaseServer.GAME);
            case "post" -> wallets.post(words[2], words[3], words[4]);
            case "gets" -> letter(words[2]);
            case "try" ->
                wallets.tryAcquire(words[2])
                        .thenCompose(found -> found.map(lease -> lease.release().thenApply(released -> lease.value()))
                                .orElse(completedFuture("occupied")));
            default -> throw new IllegalArgumentException(words[1]);
        };
    }

    static void receive(Lease<String> lease) {
        lease.receive(letter -> {
            add(lease, Long.parseLong(letter.payload()));
            letter(letter.id()).complete(null);
            return true;
        });
    }

    static CompletableFuture<Void> pay(Lease<String> lease, String receiver, String coins) {
        lease.post(receiver, coins);
        add(lease, -Long.parseLong(coins));
        return lease.save();
    }

    static void add(Lease<String> lease, long coins) {
        lease.value(String.valueOf(Long.parseLong(lease.value()) + coins));
    }

    static CompletableFuture<Void> letter(String id) {
        return LETTERS.computeIfAbsent(id, none -> new CompletableFuture<>());
    }
}
