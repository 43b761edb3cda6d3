# A Monte Carlo sweep: how often do two people in a room share a birthday?
# Each line of the input is one size of room to simulate.
#
#   seq 2 60 | shoal put - /rooms
#   shoal run examples/montecarlo/montecarlo.star shoal:/rooms --records-per-task 5 --seed 1
#
# The input is tiny, so one task would take it all; --records-per-task spreads it over the
# cluster. Each line has random numbers of its own, which follow from --seed, so the result
# is the same however the lines are spread, and on one machine too.

TRIALS = param("trials", 2000)

def shares_birthday(people):
    birthdays = set([random.randint(1, 365) for _ in range(people)])
    return len(birthdays) < people

# With no reduce, the pairs are only sorted by key.
def map(line):
    people = int(line)
    hits = sum([1 for _ in range(TRIALS) if shares_birthday(people)])
    emit(people, hits / TRIALS)

# Only these two have an answer that no seed changes.
sample = "1\n366\n"

expect = """
1 0
366 1
"""
