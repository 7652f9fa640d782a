import java.net.*;
import java.nio.channels.Selector;
import java.time.*;
import java.util.List;
import java.util.concurrent.*;

/** Waits 100 s in each of Java's ways. */
public class Waits {
    interface Wait {
        void run() throws Exception;
    }

    public static void main(String[] arguments) throws Exception {
        int year = Year.now(ZoneOffset.UTC).getValue();
        Object monitor = new Object();
        ServerSocket silent = new ServerSocket(0);
        silent.setSoTimeout(100_000);
        List<Wait> waits = List.of(
            () -> Thread.sleep(100_000),
            () -> { synchronized (monitor) { monitor.wait(100_000); } },
            () -> new CountDownLatch(1).await(100, TimeUnit.SECONDS),
            () -> java.util.concurrent.locks.LockSupport.parkUntil(System.currentTimeMillis() + 100_000),
            () -> Selector.open().select(100_000),
            silent::accept);
        for (Wait wait : waits) {
            long began = System.nanoTime();
            try {
                wait.run();
            } catch (SocketTimeoutException expected) {
                // That is how `accept` ends.
            }
            double took = (System.nanoTime() - began) / 1e9;
            if (took < 99.9 || took > 130) throw new Error(waits.indexOf(wait) + " took " + took);
        }
        System.out.println("began in " + year);
    }
}
