import com.zaxxer.hikari.HikariConfig;
import com.zaxxer.hikari.HikariDataSource;
import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.lang.management.CompilationMXBean;
import java.lang.management.ManagementFactory;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.Objects;
import java.util.concurrent.Phaser;
import java.util.concurrent.ThreadLocalRandom;
import java.util.jar.Attributes;
import java.util.jar.JarFile;
import java.util.stream.LongStream;

/**
 * The loops of cycle.h, on HikariCP. It reads its set-up from hikari.c, one value a line, then runs
 * a trial for each duration that follows. Any error ends it.
 */
public final class HikariDriver {
    private static final int MOST_WARM_UP_SLICES = 20;
    private static final long WARM_UP_SLICE_MS = 200;

    private final HikariDataSource pool;
    private final String sql;
    private final boolean keyed;
    private final int accounts;
    private final boolean inTransaction;
    private final int emptyCyclesPerSample;
    private final int threads;
    private volatile boolean stop;

    private HikariDriver(BufferedReader in) throws Exception {
        HikariConfig config = new HikariConfig();
        config.setDataSourceClassName("org.postgresql.ds.PGSimpleDataSource");
        for (String key : "serverName portNumber databaseName user password sslmode".split(" ")) {
            config.addDataSourceProperty(key, in.readLine());
        }
        config.setMaximumPoolSize(Integer.parseInt(in.readLine()));
        sql = in.readLine();
        keyed = sql.endsWith("?");
        accounts = Integer.parseInt(in.readLine());
        inTransaction = Boolean.parseBoolean(in.readLine());
        emptyCyclesPerSample = Integer.parseInt(in.readLine());
        threads = Integer.parseInt(in.readLine());

        config.setAutoCommit(!inTransaction);
        pool = new HikariDataSource(config);
        Connection[] all = new Connection[config.getMaximumPoolSize()];
        for (int i = 0; i < all.length; i++) {
            all[i] = pool.getConnection();
        }
        for (Connection connection : all) {
            connection.close();
        }
    }

    private Connection timedBorrow(LongStream.Builder waits) throws SQLException {
        long start = System.nanoTime();
        Connection connection = pool.getConnection();
        waits.add(System.nanoTime() - start);
        return connection;
    }

    private long emptyCycles(LongStream.Builder waits) throws SQLException {
        int untilSample = emptyCyclesPerSample;
        for (long cycles = 0; ; cycles++) {
            if (--untilSample > 0) {
                pool.getConnection().close();
            } else {
                timedBorrow(waits).close();
                untilSample = emptyCyclesPerSample;
            }
            if (stop) {
                return cycles;
            }
        }
    }

    /** The JDBC driver keeps the statement prepared on the server from its fifth use on. */
    private void query(LongStream.Builder waits) throws SQLException {
        try (Connection connection = timedBorrow(waits);
                PreparedStatement statement = connection.prepareStatement(sql)) {
            int key = keyed ? 1 + ThreadLocalRandom.current().nextInt(accounts) : 1;
            if (keyed) {
                statement.setInt(1, key);
            }
            try (ResultSet rows = statement.executeQuery()) {
                if (!rows.next() || rows.getInt(1) != key) {
                    throw new SQLException("expected the answer " + key);
                }
            }
            if (inTransaction) {
                connection.commit();
            }
        }
    }

    private long queryCycles(LongStream.Builder waits) throws SQLException {
        for (long cycles = 0; ; cycles++) {
            query(waits);
            if (stop) {
                return cycles;
            }
        }
    }

    private final class Worker extends Thread {
        private final Phaser gate;
        private LongStream.Builder waits;
        private long cycles;

        Worker(Phaser gate) {
            this.gate = gate;
        }

        @Override
        public void run() {
            waits = LongStream.builder();
            gate.arriveAndAwaitAdvance();
            gate.arriveAndAwaitAdvance();
            try {
                cycles = sql.isEmpty() ? emptyCycles(waits) : queryCycles(waits);
            } catch (SQLException problem) {
                throw new IllegalStateException(problem);
            }
        }
    }

    /** The trial's length, then each thread's cycles, number of waits and waits. */
    private StringBuilder trial(int count, long durationNs) throws InterruptedException {
        Phaser gate = new Phaser(count + 1);
        Worker[] workers = new Worker[count];
        stop = false;
        for (int i = 0; i < count; i++) {
            workers[i] = new Worker(gate);
            workers[i].start();
        }
        gate.arriveAndAwaitAdvance();
        long start = System.nanoTime();
        gate.arriveAndAwaitAdvance();
        Thread.sleep(durationNs / 1_000_000);
        stop = true;
        StringBuilder report = new StringBuilder().append(System.nanoTime() - start);
        for (Worker worker : workers) {
            worker.join();
        }
        for (Worker worker : workers) {
            long[] waits = worker.waits.build().toArray();
            report.append(' ').append(worker.cycles).append(' ').append(waits.length);
            for (long wait : waits) {
                report.append(' ').append(wait);
            }
        }
        return report;
    }

    /** Runs until the JIT falls quiet: first on one thread, which leaves the compiler a core. */
    private void warmUp() throws InterruptedException {
        CompilationMXBean jit = ManagementFactory.getCompilationMXBean();
        for (int count : new int[] {1, threads}) {
            for (int slice = 0, quiet = 0; slice < MOST_WARM_UP_SLICES && quiet < 2; slice++) {
                long beforeMs = jit.getTotalCompilationTime();
                trial(count, WARM_UP_SLICE_MS * 1_000_000);
                long compilingMs = jit.getTotalCompilationTime() - beforeMs;
                quiet = compilingMs < WARM_UP_SLICE_MS / 10 ? quiet + 1 : 0;
            }
        }
    }

    private static String versionOf(Class<?> member) throws Exception {
        File path = new File(member.getProtectionDomain().getCodeSource().getLocation().toURI());
        try (JarFile jar = new JarFile(path)) {
            Attributes facts = jar.getManifest().getMainAttributes();
            return Objects.toString(
                    facts.getValue("Bundle-Version"), facts.getValue("Implementation-Version"));
        }
    }

    public static void main(String[] arguments) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, problem) -> {
            System.err.println("HikariCP: " + problem);
            Runtime.getRuntime().halt(1);
        });
        if (arguments[0].equals("version")) {
            System.out.println(versionOf(HikariConfig.class) + ", JDBC driver "
                    + versionOf(org.postgresql.Driver.class) + ", Java "
                    + System.getProperty("java.version"));
            return;
        }
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        HikariDriver driver = new HikariDriver(in);
        driver.warmUp();
        System.out.println(0);
        for (String line = in.readLine(); line != null; line = in.readLine()) {
            System.out.println(driver.trial(driver.threads, Long.parseLong(line)));
        }
        driver.pool.close();
    }
}
