import static org.apache.spark.sql.functions.*;

import java.util.*;
import java.util.regex.Pattern;
import org.apache.spark.api.java.*;
import org.apache.spark.sql.*;
import scala.Tuple2;

/**
 * usage: SparkJobs sql|rdd PARTITIONS JOB IN PATTERN|ROUNDS
 *
 * <p>Runs the job once for each output path on stdin, and prints "JOB seconds". Nothing stays
 * cached from one run to the next.
 */
public class SparkJobs {
  public static void main(String[] a) {
    int partitions = Integer.parseInt(a[1]);
    String job = a[2], in = a[3], value = a[4];
    SparkSession ss = a[0].equals("sql") ? SparkSession.builder().getOrCreate() : null;
    JavaSparkContext sc = ss == null ? new JavaSparkContext() : new JavaSparkContext(ss.sparkContext());
    for (Scanner outputs = new Scanner(System.in); outputs.hasNextLine(); ) {
      String out = outputs.nextLine();
      long t = System.nanoTime();
      if (job.equals("pagerank")) {
        if (ss != null) SparkPageRank.sql(ss, in, Integer.parseInt(value)).write().text(out);
        else SparkPageRank.rdd(sc, in, Integer.parseInt(value)).saveAsTextFile(out);
      } else if (ss != null) sql(ss.read().text(in), job, value).write().text(out);
      else rdd(sc.textFile(in), job, value, partitions).saveAsTextFile(out);
      double seconds = (System.nanoTime() - t) / 1e9;
      if (ss != null) ss.catalog().clearCache();
      for (JavaRDD<?> cached : sc.getPersistentRDDs().values()) cached.unpersist(true);
      System.out.println("JOB " + seconds);
    }
    sc.stop();
  }

  static Dataset<Row> sql(Dataset<Row> lines, String job, String pattern) {
    Column v = col("value");
    return switch (job) {
      case "wordcount" -> lines.select(explode(split(v, "\\s+")).as("w")).where("w != ''")
          .groupBy("w").count().select(concat_ws("\t", col("w"), col("count")));
      case "sort" -> lines.orderBy(v);
      case "grep" -> lines.where(v.rlike(pattern));
      default -> throw new IllegalArgumentException(job);
    };
  }

  static JavaRDD<String> rdd(JavaRDD<String> lines, String job, String pattern, int partitions) {
    Pattern compiled = Pattern.compile(pattern);
    return switch (job) {
      case "wordcount" -> lines.flatMapToPair(l -> {
        List<Tuple2<String, Long>> ws = new ArrayList<>();
        for (var t = new StringTokenizer(l, " \t\r\f\013"); t.hasMoreTokens(); ) ws.add(new Tuple2<>(t.nextToken(), 1L));
        return ws.iterator();
      }).reduceByKey(Long::sum, partitions).map(t -> t._1 + "\t" + t._2);
      case "sort" -> lines.mapToPair(l -> new Tuple2<>(l, true)).sortByKey(true, partitions).keys();
      case "grep" -> lines.filter(l -> compiled.matcher(l).find());
      default -> throw new IllegalArgumentException(job);
    };
  }
}
