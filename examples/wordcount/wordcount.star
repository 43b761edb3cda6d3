# Counts words. Check it with 'shoal try', step through it with 'shoal debug',
# and run it on any files with 'shoal run'.

def map(line):
    for word in line.split():
        emit(word, 1)

def reduce(word, counts):
    emit(word, sum(counts))

# Optional: adds up each task's counts before they are sent on.
combine = reduce

# 'shoal try' runs the job on this sample, and compares the result.
sample = """one fish two fish
red fish blue fish
"""

expect = """
blue 1
fish 4
one 1
red 1
two 1
"""
