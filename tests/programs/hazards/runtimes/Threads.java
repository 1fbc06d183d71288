import java.util.stream.IntStream;

/** Compiled code, collections, the JVM's use of SIGSEGV, and a child process. */
public class Threads {
    static int overflow(int depth) {
        return overflow(depth + 1) + 1;
    }

    static long sum(int seed) {
        long total = 0;
        for (int i = 0; i < 300_000; i++) {
            String text = i % 1000 == 0 ? null : Integer.toString(i * seed);
            try {
                total += text.length();
            } catch (NullPointerException expected) {
                total--;
            }
        }
        return total;
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println(IntStream.range(1, 5).parallel().mapToLong(Threads::sum).sum());
        System.gc();
        try {
            overflow(0);
        } catch (StackOverflowError expected) {
            System.out.println("overflowed");
        }
        System.out.println(new ProcessBuilder("sh", "-c", "exit 3").start().waitFor());
        System.out.println("sampled JavaMain");
    }
}
