// Spends its time in one method, which the JVM compiles.
public class Compiled {
    static long collatz(long n) {
        long steps = 0;
        for (; n != 1; steps++) n = n % 2 == 1 ? 3 * n + 1 : n / 2;
        return steps;
    }

    public static void main(String[] arguments) {
        long steps = 0;
        for (long n = 1; n < 1_500_000; n++) steps += collatz(n);
        System.out.println(steps);
    }
}
