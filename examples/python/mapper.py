#!/usr/bin/env python3
"""Counts words, with reducer.py. Either command runs it, here or on shoal:/paths:

    shoal run exec README.md --file examples/python/mapper.py --file examples/python/reducer.py \\
        -p map=./mapper.py -p combine=./reducer.py -p reduce=./reducer.py

    shoal streaming -fs local -files examples/python/mapper.py,examples/python/reducer.py \\
        -input README.md -output counts -mapper mapper.py -combiner reducer.py -reducer reducer.py
"""
import sys

empty = 0
for line in sys.stdin:
    words = line.split()
    empty += not words
    for word in words:
        print(f"{word}\t1")
print(f"reporter:counter:Words,Empty lines,{empty}", file=sys.stderr)
