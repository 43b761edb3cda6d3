"""usage: duckdb_jobs.py JOB IN PATTERN

Runs the job once for each output path on stdin, and prints "JOB seconds".
"""
import os
import sys
import time

import duckdb


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


job, source, pattern = sys.argv[1:]
lines = f"read_csv({quoted(source)}, columns={{l:'VARCHAR'}}, delim='\x01', quote='', escape='', header=false, auto_detect=false)"
spaced = "replace(replace(replace(l, chr(9), ' '), chr(11), ' '), chr(12), ' ')"
query = {
    "wordcount": f"SELECT w, count(*) FROM (SELECT unnest(string_split({spaced}, ' ')) w FROM {lines}) WHERE w != '' GROUP BY w",
    "sort": f"SELECT l FROM {lines} ORDER BY l",
    "grep": f"SELECT l FROM {lines} WHERE regexp_matches(l, {quoted(pattern)})",
}[job]
delimiter = "\x01" if job == "grep" else "\t"

with duckdb.connect(config={"threads": 2, "autoinstall_known_extensions": False,
                            "temp_directory": os.environ["TMPDIR"]}) as db:
    db.sql("SET enable_progress_bar=false")
    for out in sys.stdin:
        target = quoted(out.rstrip("\n"))
        start = time.perf_counter()
        db.sql(f"COPY ({query}) TO {target} (FORMAT csv, HEADER false, DELIMITER '{delimiter}', QUOTE '', ESCAPE '')")
        print("JOB", time.perf_counter() - start, flush=True)
