import static org.apache.spark.sql.functions.*;

import java.util.*;
import java.util.stream.*;
import org.apache.spark.HashPartitioner;
import org.apache.spark.api.java.*;
import org.apache.spark.sql.*;
import scala.Tuple2;

/**
 * PageRank with one shuffle a round: the links are grouped, partitioned and cached once, and what
 * the nodes receive is partitioned alike. There is a partition for each core, as with fewer of them
 * more is combined before the shuffle.
 *
 * <p>Ranks are kept multiplied by the number of nodes. They then start at 1, and the first round
 * finds the nodes that are only linked to. What no node received in a round was dangling.
 */
class SparkPageRank {
  static final double DAMPING = 0.85;

  /** The part of its rank that every node gets, whatever links to it. */
  static double floor(double received, long nodes) {
    return 1 - DAMPING * received / nodes;
  }

  static JavaRDD<String> rdd(JavaSparkContext sc, String in, int rounds) {
    HashPartitioner byNode = new HashPartitioner(sc.defaultParallelism());
    JavaPairRDD<Long, long[]> links = sc.textFile(in, byNode.numPartitions()).mapToPair(l -> {
      int gap = l.indexOf(' ');
      return new Tuple2<>(Long.parseLong(l, 0, gap, 10), Long.parseLong(l, gap + 1, l.length(), 10));
    }).groupByKey(byNode).mapValues(SparkPageRank::unboxed).cache();

    JavaPairRDD<Long, Double> received = send(links.values().map(to -> new Tuple2<>(to, 1.0)), byNode);
    long nodes = links.cogroup(received).count();
    for (int round = 1; ; round++) {
      double floor = floor(received.values().fold(0.0, Double::sum), nodes);
      if (round == rounds) {
        return links.fullOuterJoin(received).map(n -> n._1 + "\t" + (floor + DAMPING * n._2._2.or(0.0)) / nodes);
      }
      received = send(links.leftOuterJoin(received).map(n -> new Tuple2<>(n._2._1, floor + DAMPING * n._2._2.or(0.0))), byNode);
    }
  }

  static long[] unboxed(Iterable<Long> nodes) {
    return StreamSupport.stream(nodes.spliterator(), false).mapToLong(Long::longValue).toArray();
  }

  /** Shares each rank among its targets, and adds up what each target receives. */
  static JavaPairRDD<Long, Double> send(JavaRDD<Tuple2<long[], Double>> ranked, HashPartitioner byNode) {
    return ranked.flatMapToPair(n -> {
      Double share = n._2 / n._1.length;
      List<Tuple2<Long, Double>> shares = new ArrayList<>(n._1.length);
      for (long to : n._1) shares.add(new Tuple2<>(to, share));
      return shares.iterator();
    }).reduceByKey(byNode, Double::sum).cache();
  }

  static Dataset<Row> sql(SparkSession ss, String in, int rounds) {
    // An adaptive plan forgets its partitioning at a checkpoint, and would shuffle the links again.
    ss.conf().set("spark.sql.adaptive.enabled", false);
    ss.conf().set("spark.sql.shuffle.partitions", ss.sparkContext().defaultParallelism());
    Dataset<Row> links = ss.read().schema("node long, target long").option("sep", " ").csv(in)
        .repartition(col("node")).groupBy("node").agg(collect_list("target").as("targets")).cache();

    Dataset<Row> received = send(links, lit(1.0));
    long nodes = links.join(received.hint("shuffle_hash"), "node", "full").count();
    for (int round = 1; ; round++) {
      double floor = floor(received.agg(sum("received")).first().getDouble(0), nodes);
      Column rank = coalesce(col("received"), lit(0.0)).multiply(DAMPING).plus(floor);
      if (round == rounds) {
        return links.join(received.hint("shuffle_hash"), "node", "full").select(concat_ws("\t", col("node"), rank.divide(nodes)));
      }
      received = send(links.join(received.hint("shuffle_hash"), "node", "left"), rank);
    }
  }

  static Dataset<Row> send(Dataset<Row> links, Column rank) {
    return links.select(col("targets"), rank.divide(size(col("targets"))).as("share"))
        .select(explode(col("targets")).as("node"), col("share"))
        .groupBy("node").agg(sum("share").as("received")).localCheckpoint(false);
  }
}
