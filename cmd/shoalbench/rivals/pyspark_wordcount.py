"""usage: pyspark_wordcount.py PARTITIONS IN SETTING=VALUE...

Counts words once for each output path on stdin, and prints "JOB seconds".
"""
import sys
import time
from operator import add

from pyspark import SparkConf, SparkContext

partitions, source = int(sys.argv[1]), sys.argv[2]
settings = SparkConf().setAppName("wordcount").setAll([s.split("=", 1) for s in sys.argv[3:]])

with SparkContext(conf=settings) as spark:
    for out in sys.stdin:
        start = time.perf_counter()
        # Bytes spare it decoding and encoding.
        lines = spark.textFile(source, partitions, use_unicode=False)
        counts = lines.flatMap(bytes.split).map(lambda word: (word, 1)).reduceByKey(add, partitions)
        counts.map(lambda pair: b"%b\t%d" % pair).saveAsTextFile(out.rstrip("\n"))
        print("JOB", time.perf_counter() - start, flush=True)
