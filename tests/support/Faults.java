import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.nio.file.StandardOpenOption;

/** Workloads that SQL calls through java_method. Each returns 0. */
public class Faults {
    static volatile Object sink;

    /** Keeps liveMb of small objects while it makes garbage. In a heap that they nearly fill, each collection is full. */
    public static int churn(int liveMb) {
        if (liveMb <= 1) {
            return 0;
        }
        Object[] live = null;
        for (long count = liveMb * (1L << 20) / 24; count > 0; count--) {
            live = new Object[] {live};
        }
        for (int count = 0; count < 400_000; count++) {
            sink = new byte[64 << 10];
        }
        return live.length - 1;
    }

    /** Appends one byte to the file at path. */
    public static int recordCall(String path) throws IOException {
        Files.write(Paths.get(path), new byte[] {1}, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
        return 0;
    }

    /** Sleeps for 10 minutes in its first call for this path. */
    public static int hangOnce(String path) throws IOException, InterruptedException {
        if (!Files.exists(Paths.get(path))) {
            recordCall(path);
            Thread.sleep(600_000);
        }
        return 0;
    }

    /** Asks for 2 GB of heap in its first call for this path. */
    public static int exhaustHeapOnce(String path) throws IOException {
        if (!Files.exists(Paths.get(path))) {
            recordCall(path);
            sink = new long[1 << 28];
        }
        return 0;
    }
}
